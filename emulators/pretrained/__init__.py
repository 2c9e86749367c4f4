"""The emulators that ship with Emulith. `scripts/build_pretrained.py` rebuilds them."""

from pathlib import Path

DIRECTORY = Path(__file__).parent


def list_files() -> dict[str, Path]:
    """Return each pretrained emulator's file, by name."""
    return {path.stem: path for path in sorted(DIRECTORY.glob("*.emu"))}
