"""The result of `emulith sensitivity`, and its console summary."""

from dataclasses import dataclass, fields

import pandas as pd

from training.workflows.sensitivity.labels import NO_CORRECTION, get_quantity_labels


@dataclass(frozen=True, eq=False)
class SensitivityResult:
    """The budget's `name`, the pattern-effect `correction`, and each table written as `NAME.csv`.

    docs/climate-sensitivity.md describes the tables' columns.
    """

    name: str
    correction: str
    quantiles: pd.DataFrame
    priors: pd.DataFrame
    coverage: pd.DataFrame
    samples: pd.DataFrame
    pattern_effect: pd.DataFrame
    feedback: pd.DataFrame
    upper_tail: pd.DataFrame
    presets: pd.DataFrame
    lewis_tcr: pd.DataFrame
    lewis_joint_prior: pd.DataFrame

    def get_feedback_quantiles(self) -> pd.Series:
        """Return the feedback in W m-2 K-1 under `correction`, indexed by quantile."""
        rows = self.feedback[self.feedback.correction == self.correction]
        return rows.set_index("quantile").value

    def get_tail_probabilities(self) -> dict[str, float]:
        """Return the probabilities `above_10_k` and `unstable` under `correction`."""
        probabilities = self.upper_tail.set_index("correction")
        return {name: probabilities[name][self.correction] for name in probabilities.columns}

    def __str__(self) -> str:
        table = self.quantiles.pivot(index="quantity", columns="quantile", values="value")
        labels = get_quantity_labels(self.correction)
        table = table.rename(index={name: f"{label} (K)" for name, label in labels.items()})
        table.loc["Feedback (W/m2/K)"] = self.get_feedback_quantiles()
        table = table.rename(columns="{:.0%}".format)
        tail = self.get_tail_probabilities()
        lines = [
            f"Energy budget: {self.name}. Pattern effect: {self.correction}.",
            table.to_string(float_format="{:.2f}".format, index_names=False),
            f"P(ECS > 10 K) = {tail['above_10_k']:.1%}, including {tail['unstable']:.2%} with an "
            "unstable feedback (infinite ECS).",
        ]
        if self.correction == NO_CORRECTION:
            lines.append("For the equilibrium sensitivity, add --pattern-effect ar6.")
        return "\n".join(lines)


TABLE_NAMES = tuple(field.name for field in fields(SensitivityResult) if field.type is pd.DataFrame)
