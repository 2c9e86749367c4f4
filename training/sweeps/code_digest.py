"""Digests of a trainer's code outside Emulith, so that an edit invalidates its stored fits.

They cover the loaded objects rather than source files: a class from a notebook has no file, and a
file may have changed since it was imported.
"""

import dis
import hashlib
import importlib
import pickle
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_EMULITH_PACKAGES = frozenset({"emulators", "emulith", "physics", "training"})
# The attributes through which each type of wrapper refers to its function.
_WRAPPER_ATTRIBUTES = {
    property: ("fget",),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
}


def compute_class_digest(cls: type, include_data: bool = True) -> str:
    """Hash a class, and the classes, functions and modules that its code refers to.

    Emulith and installed libraries contribute only their names and versions.

    Args:
        cls: The class.
        include_data: Whether to hash the values of class attributes, defaults, globals and
            closures.

    Returns:
        A hexadecimal SHA-256 digest.
    """
    digest = hashlib.sha256()
    for token in _Traversal(cls.__module__.partition(".")[0], include_data).visit_value(cls):
        digest.update(repr(token).encode())
    return digest.hexdigest()


class _Traversal:
    """Yields tokens that are equal in every process that has loaded the same code."""

    def __init__(self, root_package: str, include_data: bool) -> None:
        self.root_package = root_package
        self.include_data = include_data
        # A reference to each object prevents the reuse of its id.
        self.visited: dict[int, object] = {}

    def visit_value(self, value: Any) -> Iterator[object]:
        if value is None or isinstance(value, str | bytes | int | float | complex):
            if self.include_data:
                yield value
        elif isinstance(value, tuple):
            for item in value:
                yield from self.visit_value(item)
        elif id(value) not in self.visited:
            self.visited[id(value)] = value
            if isinstance(value, type | FunctionType | ModuleType):
                yield from self._visit_definition(value)
            else:
                yield from self._visit_instance(value)

    def _visit_definition(self, value: type | FunctionType | ModuleType) -> Iterator[object]:
        module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        package_name = str(module_name).partition(".")[0]
        yield value.__name__
        if self._is_library(package_name):
            yield package_name, str(getattr(sys.modules.get(package_name), "__version__", ""))
        elif isinstance(value, FunctionType):
            yield from self._visit_code(value.__code__, value.__globals__)
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            yield from self.visit_value((value.__defaults__, value.__kwdefaults__, cells))
        else:
            yield from self.visit_value(getattr(value, "__bases__", ()))
            # A package's submodules may be imported only when a fit runs.
            for directory in vars(value).get("__path__", ()):
                paths = sorted(Path(directory).rglob("*.py"))
                yield [path.read_bytes().splitlines() for path in paths]
            for name, attribute in sorted(vars(value).items()):
                if not name.startswith("__") or name in ("__init__", "__call__", "__post_init__"):
                    yield from self.visit_value((name, attribute))
        if isinstance(value, FunctionType):
            yield from self.visit_value(getattr(value, "__wrapped__", None))

    def _visit_code(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
        yield code.co_code, code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._visit_code(constant, namespace)
            else:
                yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                yield from self.visit_value(namespace.get(instruction.argval))
            elif instruction.opname == "IMPORT_NAME":
                yield from self._visit_import(instruction.argval, namespace.get("__package__"))

    def _visit_import(self, module_name: str, importing_package: str | None) -> Iterator[object]:
        """Visit an import inside a function. A relative one is covered by `importing_package`."""
        for name in filter(None, (module_name, importing_package)):
            with suppress(ImportError):
                yield from self.visit_value(importlib.import_module(name))

    def _visit_instance(self, value: Any) -> Iterator[object]:
        if attributes := _WRAPPER_ATTRIBUTES.get(type(value)):
            yield from self.visit_value(tuple(getattr(value, name) for name in attributes))
        elif hasattr(value, "__wrapped__"):
            yield from self.visit_value(value.__wrapped__)
        elif isinstance(value, Mapping):
            yield from self.visit_value(tuple(value.items()))
        elif isinstance(value, list):
            yield from self.visit_value(tuple(value))
        elif isinstance(value, set | frozenset):
            yield from self.visit_value(tuple(sorted(value, key=repr)))
        elif not self._is_library(type(value).__module__.partition(".")[0]):
            slots = tuple(getattr(value, name, None) for name in getattr(value, "__slots__", ()))
            yield from self.visit_value((type(value), getattr(value, "__dict__", None), slots))
        elif self.include_data:
            # What cannot be pickled, such as a lock or an open file, holds no setting of a fit.
            with suppress(pickle.PicklingError, TypeError):
                yield pickle.dumps(value)

    def _is_library(self, package_name: str) -> bool:
        if package_name in _EMULITH_PACKAGES:
            return True
        if package_name in (self.root_package, "__main__"):
            return False
        file = getattr(sys.modules.get(package_name), "__file__", None) or ""
        site_directories = (*site.getsitepackages(), site.getusersitepackages())
        return package_name in sys.stdlib_module_names or file.startswith(site_directories)
