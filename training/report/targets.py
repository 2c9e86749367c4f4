"""The best emulator's scores by target, as a sortable table whose rows open their series."""

from collections.abc import Container

import numpy as np

from emulators.data.ensemble import Target
from training.report.figures import Figure, Table, TargetLink, format_number, format_rsr
from training.report.scope import Scope


def build_target_figure(scope: Scope, embedded_targets: Container[Target]) -> Figure:
    """Return a row for each of `embedded_targets`, in descending order of RSR."""
    ensemble, name = scope.result.plan.ensemble, scope.emulators[0]
    metrics, schemes = scope.result.tables.scores[name].metrics, scope.schemes
    rsr = np.array([metrics[cv]["rsr"][0] for cv in schemes])
    hardest_indices = np.nan_to_num(rsr, nan=-1).argmax(axis=0)
    rows = []
    for index in np.argsort(-scope.worst_rsr, kind="stable"):
        if (target := ensemble.targets[index]) in embedded_targets:
            cv = schemes[hardest_indices[index]]
            scores = {key: values[0, index] for key, values in metrics[cv].items()}
            rows.append(
                [
                    TargetLink(
                        ", ".join(target), (target.sector, target.region, scope.format_scheme(cv))
                    ),
                    format_rsr(scores["rsr"]),
                    format_number(scores["r"]),
                    *(format_number(scores[key], ".3g") for key in ("rmse", "bias")),
                    scope.result.plan.units.get(target.sector, ""),
                    scope.format_scheme(cv),
                ]
            )
    caption = f"The scores of “{name}” in each target's hardest scheme, with the highest RSR first."
    if len(rows) < len(ensemble.targets):
        caption += (
            f" These are the worst and a sample of the {len(ensemble.targets):,} targets; "
            "metrics.csv has them all."
        )
    headings = ["Target", "RSR", "r", "RMSE", "Bias", "Unit", "Hardest scheme"]
    return Figure(
        "Which targets are hardest?",
        f"{caption} A heading sorts the table, and a target opens its chart.",
        {(): Table(headings, rows, is_sortable=True)},
    )
