"""The result of a calibration, and its summary for the terminal and for MLflow."""

import re
from dataclasses import dataclass

import pandas as pd

from physics.ebm.posterior import Posterior
from physics.ebm.summaries import MIN_PREFERRED_ODDS, find_preferred_structure
from physics.ebm.tables import select_headline_scenarios


@dataclass(frozen=True, eq=False)
class Calibration:
    """The `posterior`, and the `tables` that were written, each as `NAME.csv`."""

    posterior: Posterior
    tables: dict[str, pd.DataFrame]

    def build_headline(self) -> pd.DataFrame:
        """Return the structural uncertainty of warming and of Weitzman damages.

        Returns:
            By scenario and quantity: `variance_fraction` and its `error` and, if a structure is
            preferred, `u` against it and `u_error`.
        """
        keys, table = ["scenario", "quantity"], self.tables["structural_variance"]
        scenarios = select_headline_scenarios(table["scenario"].unique())
        quantity_mask = table["quantity"].str.match("temperature|weitzman_standard")
        headline = table[quantity_mask & table["scenario"].isin(scenarios)].set_index(keys)
        preferred = self.tables["uncertainty"].query("preferred").set_index(keys)
        if preferred.empty:
            return headline
        return headline.join(preferred[["u", "error"]].rename(columns={"error": "u_error"}))

    def collect_metrics(self) -> dict[str, float]:
        """Return the headline figures, with keys that MLflow accepts."""
        posterior = self.posterior
        metrics = {"draws": posterior.draw_count, "effective_size": posterior.effective_size}
        for row in self.tables["structures"].itertuples():
            metrics[f"probability_{row.structure}"] = row.probability
        for measure, values in self.build_headline().filter(["variance_fraction", "u"]).items():
            for (scenario, quantity), value in values.items():
                metrics[re.sub(r"\W", "_", f"{measure}_{scenario}_{quantity}")] = value
        if "perfect_model" in self.tables:
            metrics["perfect_model_coverage"] = self.tables["perfect_model"]["covered"].mean()
        return metrics

    def __str__(self) -> str:
        structures = self.tables["structures"].set_index("structure")[["probability", "error"]]
        if preferred := find_preferred_structure(self.posterior.members):
            u_note = f"u is against the preferred structure, {preferred}."
        else:
            u_note = (
                f"No structure is {MIN_PREFERRED_ODDS} times as probable as the next, so u has no "
                "reference. uncertainty.csv gives it against each."
            )
        breakdowns = self.tables["breakdowns"].groupby("breakdown")["probability"].max()
        sections = [
            f"{self.posterior.draw_count:,} draws, "
            f"effective size {self.posterior.effective_size:,.0f}\n"
            f"{structures.round(3).to_string(index_names=False)}",
            "Fraction of the variance that lies between structures:\n"
            f"{self.build_headline().round(4).to_string(index_names=False)}\n{u_note}",
            f"At most {breakdowns['ran_away']:.1%} of the posterior runs away and "
            f"{breakdowns['lost_capacity']:.1%} loses its heat capacity. "
            "The quantiles include them.",
        ]
        if "perfect_model" in self.tables:
            sections.append(_format_perfect_model_test(self.tables["perfect_model"]))
        return "\n\n".join(sections)


def _format_perfect_model_test(table: pd.DataFrame) -> str:
    summary = (
        "Perfect-model test: the 5-95% range covers the model's own warming in "
        f"{table['covered'].sum()} of {len(table)} runs ({table['covered'].mean():.0%}). "
        f"Above it: {(table['warming'] > table['q95']).sum()}; "
        f"below it: {(table['warming'] < table['q05']).sum()}"
    )
    degenerate_count = table["degenerate"].sum()
    return summary + (f"; degenerate samples: {degenerate_count}." if degenerate_count else ".")
