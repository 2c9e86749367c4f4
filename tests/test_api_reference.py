"""The API reference matches the docstrings, and these describe every parameter."""

import inspect
import pkgutil
import re

from scripts import build_api_reference as reference


def list_public_functions():
    for names_by_module in reference.SECTIONS.values():
        for module, names in names_by_module.items():
            for name in names.split():
                value = pkgutil.resolve_name(f"{module}:{name}")
                members = vars(value).values() if inspect.isclass(value) else [value]
                for member in filter(inspect.isfunction, members):
                    if not member.__name__.startswith("_"):
                        yield member


def test_page_is_up_to_date():
    assert reference.PAGE_PATH.read_text("utf-8") == reference.build_page(), "run `make api`"


def test_public_docstrings_describe_every_parameter():
    undocumented = [
        f"{function.__qualname__}({parameter})"
        for function in list_public_functions()
        for parameter in inspect.signature(function).parameters
        if parameter != "self"
        and not re.search(rf"^    \**{parameter}:", inspect.getdoc(function) or "", re.MULTILINE)
    ]
    assert not undocumented
