"""`emulith info`: the list of pretrained emulators, and any emulator's card as text."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from emulators import pretrained
from emulators.data.errors import format_list
from emulators.data.grids import compute_area_weights
from emulators.data.metrics import METRICS
from emulators.data.quantiles import compute_weighted_quantiles
from emulators.emulator import Emulator
from emulators.loading import load
from emulators.model.error_model import COVERAGE
from emulators.model.outputs import Sector

LINE_WIDTH = 100


def info(emulator: Emulator | str | Path | None = None) -> str:
    """Describe an emulator, or list the pretrained ones.

    Args:
        emulator: An emulator, or anything that `load` accepts. None lists the pretrained emulators.

    Returns:
        The card as text: the training data, model, inputs, outputs and cross-validated scores.

    Raises:
        EmulithError: If `emulator` cannot be loaded.
    """
    if emulator is None:
        summaries = [_format_summary(name, load(name)) for name in pretrained.list_files()]
        return "\n\n".join([*summaries, "For a full card: emulith info NAME"])
    model = emulator if isinstance(emulator, Emulator) else load(emulator)
    sections = {
        "Trained on": list(_describe_training(model)),
        "Model": list(_describe_model(model)),
        "Inputs, with their valid range": list(_describe_inputs(model)),
        "Outputs": list(_describe_outputs(model)),
        "Skill on scenarios left out of training": list(_describe_scores(model)),
    }
    blocks = [_format_section(title, lines) for title, lines in sections.items() if lines]
    return "\n\n".join([str(model.card.get("name", "Emulator")), *blocks])


def format_provenance(emulator: Emulator) -> str:
    """Format the notes that `emulith predict` prints.

    Args:
        emulator: The emulator that made the predictions.

    Returns:
        Lines with the source of the training data, each sector's unit and sign, and the targets
        that have no prediction interval.
    """
    source = emulator.card.get("source")
    lines = [f"Trained on: {source}"] if source else []
    return "\n".join([*lines, *_describe_sectors(emulator), *_describe_missing_intervals(emulator)])


def summarize_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Summarize the table of `Emulator.score` by sector. Grid cells count by their area.

    Args:
        scores: One row for each target.

    Returns:
        By sector, the median of each metric, the pooled `coverage` and `in_range`, and `values`.
    """
    areas = compute_area_weights({str(name): column.to_numpy() for name, column in scores.items()})
    summary = {}
    for sector, rows in scores.groupby("sector", sort=False).indices.items():
        table, weights = scores.iloc[rows], np.ones(len(rows)) if areas is None else areas[rows]
        entry = {
            name: compute_weighted_quantiles(table[name].to_numpy(), weights, [0.5])[0]
            for name in METRICS
        }
        for name in "coverage", "in_range":
            counts = table["values"] * weights * table[name].notna()
            entry[name] = (table[name] * counts).sum() / (counts.sum() or np.nan)
        summary[sector] = entry | {"values": table["values"].sum()}
    return pd.DataFrame.from_dict(summary, orient="index").rename_axis("sector")


def _format_section(title: str, lines: list[str]) -> str:
    wrapper = textwrap.TextWrapper(LINE_WIDTH, "  ", "    ", break_on_hyphens=False)
    return "\n".join([title, *map(wrapper.fill, lines)])


def _format_summary(name: str, emulator: Emulator) -> str:
    sectors, regions = _list_sectors_and_regions(emulator)
    outputs = format_list(sectors) if len(sectors) < 4 else f"{len(sectors)} sectors"
    if len(regions) > 1:
        outputs += f" in {len(regions)} regions"
    first_sentence = re.split(r"(?<!et al)\. ", emulator.card["source"])[0]
    signature = f"{format_list(emulator.inputs.column_slices)} -> {outputs}"
    return _format_section(name, [signature, first_sentence])


def _list_sectors_and_regions(emulator: Emulator) -> tuple[list[str], list[str]]:
    sectors, regions = zip(*emulator.targets, strict=True)
    return list(dict.fromkeys(sectors)), list(dict.fromkeys(regions))


def _describe_training(emulator: Emulator) -> Iterator[str]:
    card = emulator.card
    if card.get("source"):
        yield card["source"]
    if "scenarios" in card:
        span = "{}-{}".format(*card["years"]) if emulator.has_time_axis else "no time axis"
        yield f"{card['scenarios']} scenarios, {span}"
    for label, values in card.get("labels", {}).items():
        yield f"{label}: {format_list(values, 12)}"


def _describe_model(emulator: Emulator) -> Iterator[str]:
    card, timeline = emulator.card, emulator.timeline
    parameter_count = sum(
        array.size for stack in emulator.stacks for array in stack.parameters.values()
    )
    form = card.get("settings", {}).get("form", "unstated form")
    time_step = f", a time step of {timeline.time_step} year(s)" if emulator.has_time_axis else ""
    yield f"{form}, {parameter_count:,} parameters{time_step}"
    if not emulator.has_time_axis:
        yield "No time axis: it needs no years."
    elif not timeline.lookback_steps:
        yield "No memory: it takes any years, in any order."
    elif np.isinf(timeline.lookback_steps):
        start_year = timeline.latest_start_year or timeline.first_year
        yield f"Memory: it needs the drivers from {start_year} on."
    else:
        lookback_years = timeline.lookback_steps * timeline.time_step
        yield f"Memory: it needs the drivers of the last {lookback_years:g} years."
    if emulator.history_labels:
        rules = format_list(f"{name}={value}" for name, value in emulator.history_labels.items())
        yield f"Rows with {rules} begin every scenario that shares their other labels."
    if candidates := card.get("candidates"):
        scores = format_list(f"{name} {score:.3f}" for name, score in candidates.items())
        yield f"The first of these candidates, by cross-validated RSR: {scores}"


def _describe_inputs(emulator: Emulator) -> Iterator[str]:
    training_range = emulator.training_range
    for variable in emulator.inputs.variables:
        if variable.categories:
            yield f"{variable.name} (categorical): {format_list(variable.categories, 50)}"
            continue
        columns = emulator.inputs.column_slices[variable.name]
        bounds = zip(training_range.lower[columns], training_range.upper[columns], strict=True)
        spans = [f"{lower:.4g} to {upper:.4g}" for lower, upper in bounds]
        if variable.regions:
            spans = [f"{name} {span}" for name, span in zip(variable.regions, spans, strict=True)]
        notes = ", ".join(filter(None, [variable.unit, "static" if variable.is_static else None]))
        name = f"{variable.name} ({notes})" if notes else variable.name
        label = f"{name} {variable.transform_description}".strip()
        yield f"{label}: {format_list(spans, 50)}"


def _describe_sectors(emulator: Emulator) -> Iterator[str]:
    """Yield one line for each group of sectors with the same unit, sign and constraints."""
    names_by_sector: dict[Sector, list[str]] = {}
    for name, sector in emulator.outputs.sectors.items():
        names_by_sector.setdefault(sector, []).append(name)
    for sector, names in names_by_sector.items():
        constraints = sector.describe_constraints()
        notes = filter(None, [sector.unit or "no stated unit", sector.sign, *constraints])
        yield f"{format_list(names, 20)}: {'; '.join(notes)}"


def _describe_missing_intervals(emulator: Emulator) -> Iterator[str]:
    outputs = emulator.outputs
    if outputs.intervals is None:
        yield "No prediction intervals: this emulator was never validated."
    elif unvalidated := outputs.list_targets_without_interval():
        names = format_list(f"{sector}/{region}" for sector, region in unvalidated)
        yield (
            f"No prediction interval for {len(unvalidated)} of {len(outputs.targets)} targets, "
            f"which were never validated (`lower` and `upper` are empty): {names}"
        )


def _describe_outputs(emulator: Emulator) -> Iterator[str]:
    yield from _describe_sectors(emulator)
    coordinates = emulator.outputs.target_coordinates
    if not coordinates:
        yield f"Regions: {format_list(_list_sectors_and_regions(emulator)[1], 50)}"
    for name, values in coordinates.items():
        distinct = pd.unique(values)
        if name == "region":
            yield f"Regions: {format_list(distinct.tolist(), 50)}"
        else:
            yield f"{name}: {len(distinct)} values from {distinct.min():g} to {distinct.max():g}"
    yield from _describe_missing_intervals(emulator)


def _compute_median_scores(emulator: Emulator, scores: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the median RSR [sector, scheme], and a description of that median."""
    keys = ["sector", "cv"]
    areas = compute_area_weights(emulator.outputs.target_coordinates)
    if areas is None:
        medians = scores.groupby(keys, sort=False)["rsr"].median()
        return medians.unstack(sort=False), "median over regions"
    area_by_region = {
        region: area for (_, region), area in zip(emulator.targets, areas, strict=True)
    }
    groups = scores.assign(area=scores["region"].map(area_by_region)).groupby(keys, sort=False)
    medians = groups[["rsr", "area"]].apply(_compute_weighted_median)
    return medians.unstack(sort=False), "area-weighted median"


def _compute_weighted_median(scores: pd.DataFrame) -> float:
    if (scores := scores.dropna()).empty:
        return np.nan
    return float(np.quantile(scores["rsr"], 0.5, weights=scores["area"], method="inverted_cdf"))


def _describe_scores(emulator: Emulator) -> Iterator[str]:
    card = emulator.card
    if not card.get("scores"):
        return
    scores = pd.DataFrame(card["scores"]).astype({"rsr": float})
    medians, method = _compute_median_scores(emulator, scores)
    yield f"RMSE over the simulated standard deviation (RSR; 0 is perfect), {method}:"
    table = medians.rename_axis(index=None, columns="left out:")
    yield from table.to_string(float_format="{:.3f}".format, na_rep="-").splitlines()
    coverages = [
        f"{fraction:.0%} ({cv})"
        for cv, fraction in card["coverage"].items()
        if fraction is not None
    ]
    yield f"Values inside the {COVERAGE:.0%} intervals: {format_list(coverages)}"
    if len(worst := scores.dropna(subset="rsr").nlargest(1, "rsr")):
        sector, region, cv, rsr = worst[["sector", "region", "cv", "rsr"]].iloc[0]
        yield f"The worst target is {sector}/{region}, with an RSR of {rsr:.3f} ({cv})."
    yield from card["leaks"]
    yield from card.get("warnings", ())
    if failures := dict.fromkeys(f"{row['sector']} in {row['region']}" for row in card["failures"]):
        yield f"Training diverged for {format_list(failures, 12)}."
