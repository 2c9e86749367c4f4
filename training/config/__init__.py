"""A sweep's configuration: its data, emulators and validation schemes."""
