"""Generate docs/api.md from the docstrings of the public interface."""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

PAGE_PATH = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

`make api` generates this page from the docstrings. It lists the public interface. Other modules and
names are internal, and may change in any release.
"""
# For each section, the public names by the module from which they are imported.
SECTIONS = {
    "Using emulators": {
        "emulators": "load info write_predictions Emulator State RegionMap "
        "EmulithError RangeWarning",
    },
    "Tables": {
        "emulators.tables": "read_ensemble read_drivers read_table write_table iamc_frame",
        "emulators.data.ensemble": "Ensemble Drivers",
    },
    "Fitting": {
        "training": "sweep cross_validate fit EmulatorRegressor",
        "training.sweeps.results": "SweepResult",
        "training.workflows.init": "init",
    },
    "Analysis": {
        "training.workflows.analysis": "sobol constrain design",
        "emulators.analysis": "compute_sobol_indices constrain_inputs design_first_runs "
        "design_next_runs SobolResult ConstraintResult DesignResult",
    },
    "Adding a form": {
        "emulators.forms.form": "Form",
        "training.forms.trainer": "Trainer Demand",
    },
    "Physics": {
        "physics.aggregate": "aggregate_grids aggregate_countries write_drivers",
        "physics.impacts": "simulate",
        "physics.ebm.posterior": "sample_posterior",
        "physics.ebm.projection": "posterior_warming project",
        "physics.sensitivity": "preset estimate measure_coverage",
        "training.fuzzy": "fit",
        "training.workflows.simulate": "simulate",
        "training.workflows.calibrate": "calibrate",
        "training.workflows.sensitivity": "sensitivity",
        "training.workflows.fuzzy": "fuzzy",
    },
}


def format_docstring(docstring: str) -> str:
    """Convert a Google-style docstring to Markdown, with each section as a list."""

    def format_section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).rstrip()
        if title in ("Returns", "Yields"):
            return f"**{title}:** {body}\n"
        items = re.sub(r"^(\*{0,2}[\w.]+):", r"- `\1`:", body, flags=re.MULTILINE)
        return f"**{'Parameters' if title == 'Args' else title}**\n\n{items}\n"

    section_pattern = r"^(Args|Attributes|Returns|Yields|Raises|Warns):\n((?:    .*\n)+)"
    return re.sub(section_pattern, format_section, docstring + "\n", flags=re.MULTILINE).strip()


def format_parameters(function: object) -> str:
    """Return the parameter list of `function` as written in its source, without annotations."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    arguments = definition.args
    arguments.args = [arg for arg in arguments.args if arg.arg not in ("self", "cls")]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(arguments)})"


def describe_object(name: str, value: object, level: int = 3) -> Iterator[str]:
    """Yield the Markdown blocks for a function, or for a class and its documented members."""
    parameters = format_parameters(value) if inspect.isfunction(value) else ""
    yield f"{'#' * level} `{name}`"
    if parameters:
        call = name.rpartition(".")[2] + parameters
        yield f"```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"
    yield format_docstring(inspect.getdoc(value))
    if inspect.isclass(value):
        for member_name, member in vars(value).items():
            is_member = inspect.isfunction(member) or isinstance(member, property | cached_property)
            if is_member and member.__doc__ and not member_name.startswith("_"):
                yield from describe_object(f"{value.__name__}.{member_name}", member, level + 1)


def build_page() -> str:
    """Return the text of the API reference."""
    blocks = [INTRODUCTION.strip()]
    for title, names_by_module in SECTIONS.items():
        blocks.append(f"## {title}")
        for module, names in names_by_module.items():
            for name in names.split():
                value = pkgutil.resolve_name(f"{module}:{name}")
                blocks.extend(describe_object(f"{module}.{name}", value))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), encoding="utf-8")
