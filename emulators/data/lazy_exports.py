"""Names that a package imports on first use, so that a submodule loads only its dependencies."""

import importlib
from collections.abc import Mapping


def import_export(package: str, name: str, export_modules: Mapping[str, str]) -> object:
    """Implement a package's `__getattr__`.

    Args:
        package: The package's name.
        name: The requested attribute.
        export_modules: The module that defines each export. A leading dot is relative to `package`.

    Returns:
        The exported object.

    Raises:
        AttributeError: If `name` is not in `export_modules`.
    """
    if name not in export_modules:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(importlib.import_module(export_modules[name], package), name)
