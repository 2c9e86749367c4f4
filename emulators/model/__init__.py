"""A fitted emulator's data, its forward pass and its file format."""
