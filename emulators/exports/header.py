"""The comment at the top of generated code, which documents its inputs and targets."""

import math
from collections.abc import Iterator

from emulators.exports.selection import TargetSelection
from emulators.model.emulator_model import EmulatorModel
from emulators.model.inputs import Variable
from emulators.model.outputs import Sector


def generate_header(selection: TargetSelection, comment_prefix: str, first_index: int) -> str:
    """Return line comments in which inputs and targets are numbered from `first_index`."""
    lines = _generate_lines(selection, first_index)
    return "\n".join(f"{comment_prefix} {_escape_comment(line)}".rstrip() for line in lines)


def _escape_comment(line: str) -> str:
    """Escape characters that are invisible, end a comment or continue it, as C trigraphs can."""
    return "".join(c if c.isprintable() and c not in "\\?" else f"<U+{ord(c):04X}>" for c in line)


def _generate_lines(selection: TargetSelection, first_index: int) -> Iterator[str]:
    model = selection.emulator
    training_range, checks = model.training_range, model.range_checks
    # Python reads an encoding declaration from the first two lines, so they have no user text.
    yield from ("An emulator exported by Emulith. To change it, export it again.", "")
    yield f"Name: {model.card.get('name') or 'not stated'}"
    yield f"Source: {model.card.get('source') or 'not stated'}"
    if model.has_time_axis:
        yield f"First year: {model.first_year}. Years in a time step: {model.time_step}."
        yield f"Memory: {_describe_memory(model)}"
        if model.timeline.lookback_steps and selection.latest_start_year > model.first_year:
            yield f"A run may start as late as {selection.latest_start_year} without history."
    else:
        yield "Time axis: none. The values do not depend on the year."

    yield from ("", "Inputs:")
    yield from (f"  {v.name}: {_describe_input(v)}" for v in model.inputs.variables)
    yield from ("", "Input columns, with their training range after the transform:")
    for index, column in enumerate(model.inputs.columns):
        span = f"{training_range.lower[index]:.6g} to {training_range.upper[index]:.6g}"
        yield f"  {first_index + index:4d}  {column}: {span}"

    other_ranges = [("year", selection.trained_years)] if model.has_time_axis else []
    labeled_bounds = list(zip(selection.check_labels, checks.bounds.T, strict=True))
    other_ranges += labeled_bounds[len(model.inputs.columns) :]
    if other_ranges:
        yield from ("", "Other ranges that are checked:")
        yield from (
            f"  {label}: {lower:.6g} to {upper:.6g}" for label, (lower, upper) in other_ranges
        )

    yield from ("", "Sectors:")
    yield from (f"  {name}: {_describe_sector(s)}" for name, s in selection.sectors.items())
    yield from ("", "Targets:")
    for index, (sector, region) in enumerate(selection.targets, first_index):
        yield f"  {index:4d}  {sector}, {region}"


def _describe_memory(model: EmulatorModel) -> str:
    lookback_years = model.timeline.lookback_steps * model.time_step
    if not lookback_years:
        return "none. Years may come in any order."
    if math.isinf(lookback_years):
        return f"a value depends on the inputs of all years from {model.first_year}."
    return f"a value depends on the inputs of the {lookback_years:g} years before."


def _describe_input(variable: Variable) -> str:
    if variable.categories:
        return "categorical; the column of the selected category is 1, and the others are 0"
    unit = variable.unit or "unit not stated"
    if not variable.relative_to:
        return (
            f"{unit}; static, with one value in a run"
            if variable.is_static
            else f"{unit}; no base period"
        )
    period = "-".join(map(str, dict.fromkeys(variable.relative_to)))
    is_log_ratio = variable.transform == "log_ratio"
    transform = "the log of its ratio to" if is_log_ratio else "its difference from"
    return f"{unit}; transformed to {transform} the baseline, which is your mean over {period}"


def _describe_sector(sector: Sector) -> str:
    parts = [sector.unit or "unit not stated", f"sign: {sector.sign or 'not stated'}"]
    return "; ".join(parts + sector.describe_constraints())
