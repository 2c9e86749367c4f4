"""A sweep's result as a parent run, with a child for each emulator and scheme."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from emulators import Emulator
from emulators.tables import write_table
from training.sweeps.output_directory import get_emulator_path
from training.sweeps.plan import SweepPlan
from training.sweeps.results import SweepResult
from training.sweeps.summary import describe_plan, format_years
from training.tracking.run import (
    MAX_NAME_LENGTH,
    ModelRecord,
    RunRecord,
    format_parameters,
    sanitize_keys,
)

# The tables whose rows are also logged to each child. The parent has the complete tables.
CHILD_TABLES = "metrics", "group_metrics"
HISTORY_COLUMNS = "training_loss", "stopping_loss", "active_networks"
LOCATION_TYPES = {"region": "string", "month": "long"}
# Past this many sectors, their scores are in the tables only.
MAX_SECTORS = 50
MAX_DESCRIBED_RANKS = 30


def build_sweep_record(
    result: SweepResult, output_directory: Path, files: Iterable[Path], temporary_directory: Path
) -> RunRecord:
    """Describe a sweep as an MLflow run.

    Args:
        result: The finished sweep.
        output_directory: The directory that contains `files`.
        files: The result of `write_results`.
        temporary_directory: Receives the children's tables.

    Returns:
        The parent run, with a child for each emulator and scheme.
    """
    plan, best = result.plan, result.ranking.iloc[0]
    ensemble, config = plan.ensemble, plan.config
    emulator_paths = {get_emulator_path(output_directory, name) for name in result.emulators}
    settings = {
        "emulators": list(plan.jobs),
        "schemes": [scheme.name for scheme in plan.validation.schemes],
        "ranked_by": "hardest scheme",
        "targets": len(ensemble.targets),
        "scenarios": len(ensemble.scenarios),
        "years": format_years(ensemble),
    }
    metrics = {
        "best_rsr": best["score"],
        "year_only_rsr": best["year_only"],
        "failed_targets": result.ranking["failed"].sum(),
        "seconds": result.seconds,
    }
    return RunRecord(
        name=config.name.strip()[:MAX_NAME_LENGTH] or "sweep",
        key=plan.key,
        parameters=format_parameters(settings | _get_common_parameters(plan)),
        metrics=_select_finite(metrics),
        files={
            file.relative_to(output_directory).as_posix(): str(file.resolve())
            for file in files
            if file not in emulator_paths
        },
        tags={"best_emulator": best["emulator"]},
        seconds=result.seconds,
        description=_format_description(result),
        dataset=_describe_dataset(plan),
        children=list(_build_child_records(result, output_directory, temporary_directory)),
    )


def _build_child_records(
    result: SweepResult, output_directory: Path, temporary_directory: Path
) -> Iterator[RunRecord]:
    plan = result.plan
    parts = {
        name: dict(iter(getattr(result.tables, name).groupby(["emulator", "cv"])))
        for name in CHILD_TABLES
    }
    summary = _summarize_metrics(result)
    losses = dict(iter(result.tables.losses.groupby(["emulator", "cv"])))
    configs = {
        emulator_config.name: emulator_config for emulator_config in plan.config.emulator_configs
    }
    schemes = [scheme.name for scheme in plan.validation.schemes]
    for number, (name, cv) in enumerate(itertools.product(result.ranking["emulator"], schemes)):
        files = {}
        for table, rows in parts.items():
            if (name, cv) in rows:
                files[f"{table}.csv"] = str(
                    path := temporary_directory / str(number) / f"{table}.csv"
                )
                write_table(rows[name, cv], path)
        metrics, is_leaking = _select_finite(summary[name, cv]), cv not in plan.validation.trusted
        settings = {
            "emulator": name,
            "cv": cv,
            **configs[name].to_dict(),
            **_get_common_parameters(plan),
        }
        run = RunRecord(
            name=f"{name} / {cv}"[:MAX_NAME_LENGTH] + (" (leaks)" if is_leaking else ""),
            key=json.dumps([name, cv]),
            parameters=format_parameters(settings),
            metrics=metrics,
            files=files,
            tags={"leaks": "yes" if is_leaking else "no"},
            seconds=metrics["training_seconds"],
        )
        if name in result.emulators:
            path = get_emulator_path(output_directory, name).resolve()
            run["emulator"] = _build_model_record(name, result.emulators[name], path)
        if (name, cv) in losses:
            curves = losses[name, cv]
            run["histories"] = {key: curves[key].tolist() for key in HISTORY_COLUMNS}
            best_epochs = curves["epoch"].repeat(curves["best_networks"])
            run["metrics"]["best_epoch"] = float(best_epochs.quantile(interpolation="lower"))
        yield run


def _build_model_record(name: str, emulator: Emulator, path: Path) -> ModelRecord:
    locations = list(emulator.outputs.target_coordinates) or ["region"]
    outputs = {
        "sector": "string",
        **{key: LOCATION_TYPES.get(key, "double") for key in locations},
        **({"year": "long"} if emulator.has_time_axis else {}),
        **dict.fromkeys(("value", "lower", "upper"), "double"),
        "in_range": "boolean",
    }
    if any(sector.unit for sector in emulator.outputs.sectors.values()):
        outputs["unit"] = "string"
    inputs = {variable.name: variable.unit for variable in emulator.inputs.variables}
    return ModelRecord(name=name, path=str(path), inputs=inputs, outputs=outputs)


def _summarize_metrics(result: SweepResult) -> dict[tuple[str, str], dict[str, float]]:
    """The metrics of each emulator and scheme. Scores are medians over targets, by area."""
    tables, keys = result.tables, ["emulator", "cv"]
    scores, costs = tables.metrics.groupby(keys), tables.costs.groupby(keys)
    covered = tables.coverage.groupby(keys)[["covered", "values"]].sum()
    summary = pd.DataFrame(
        {m: result.compute_medians(tables.metrics, keys, m) for m in ("rsr", "r")}
    )
    schemes = summary.index.get_level_values("cv")
    fold_counts = {scheme.name: len(scheme.fold_names) for scheme in result.plan.validation.schemes}
    summary = summary.assign(
        year_only_rsr=schemes.map(result.compute_medians(result.baseline, ["cv"])),
        worst_rsr=scores["rsr"].max(),
        coverage=covered["covered"] / covered["values"],
        training_seconds=costs["training_seconds"].sum() * schemes.map(fold_counts).to_numpy(),
        rmse=result.compute_medians(tables.metrics, keys, "rmse"),
        bias=result.compute_medians(tables.metrics, keys, "bias"),
        failed_targets=tables.failures.groupby(keys).size().reindex(summary.index, fill_value=0),
        parameters=costs["parameters"].sum(min_count=1),
        prediction_seconds=costs["prediction_seconds"].sum(),
    )
    by_sector = result.compute_medians(tables.metrics, [*keys, "sector"]).unstack()
    if 1 < by_sector.shape[1] <= MAX_SECTORS:
        summary = pd.concat([summary, by_sector.add_prefix("rsr.")], axis=1)
    return summary.to_dict("index")


def _get_common_parameters(plan: SweepPlan) -> dict[str, object]:
    parameters = {"seed": plan.config.seed, "device": plan.device, "fingerprint": plan.fingerprint}
    return parameters | ({"weights": plan.weights_note} if plan.weights_note else {})


def _describe_dataset(plan: SweepPlan) -> dict[str, str]:
    source = json.dumps({"tags": {"source": plan.config.source or plan.ensemble.source}})
    digest = plan.fingerprint[:16]
    return {"name": "ensemble", "digest": digest, "source_type": "code", "source": source}


def _select_finite(metrics: Mapping[str, float]) -> dict[str, float]:
    return sanitize_keys({k: float(v) for k, v in metrics.items() if math.isfinite(v)})


def _format_description(result: SweepResult) -> str:
    ranking = result.ranking.head(MAX_DESCRIBED_RANKS)
    rows = (
        f"| {_escape_markdown(row.emulator)} | {row.form} | {row.score:.3f} | {row.year_only:.3f} |"
        for row in ranking.itertuples()
    )
    facts = (f"- {_escape_markdown(line)}" for line in describe_plan(result.plan).splitlines())
    baseline = "Year only" if result.plan.ensemble.has_time_axis else "Mean only"
    header = f"| Emulator | Form | Median RSR (0 is perfect) | {baseline} |\n|---|---|---|---|"
    return "\n".join([header, *rows, "", *facts, "", "`report.html` is under Artifacts."])


def _escape_markdown(text: str) -> str:
    """Replace the characters that Markdown interprets with character references."""
    return re.sub(r"[^\w ,.()=+-]|_", lambda match: f"&#{ord(match[0])};", text)
