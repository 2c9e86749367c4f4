"""Display names, and the summaries of a sweep's result in a REPL or a notebook."""

import pandas as pd

from emulators.data.display import format_html_summary
from training.sweeps.plan import SweepPlan

MAX_DISPLAYED_RANKS = 10
DISPLAYED_COLUMNS = ["emulator", "form", "score", "score_lower", "score_upper", "tied", "year_only"]


def format_scheme(plan: SweepPlan, cv: str) -> str:
    """Return the display name of the scheme `cv`."""
    name = f"{cv} left out" if cv in plan.ensemble.scenarios else cv
    return name if cv in plan.validation.trusted else f"{name} (leaks)"


def format_result_text(plan: SweepPlan, ranking: pd.DataFrame) -> str:
    """Return the first rows of `ranking` as a `repr`."""
    table = ranking.head(MAX_DISPLAYED_RANKS)[DISPLAYED_COLUMNS]
    text = table.to_string(index=False, float_format="{:.3f}".format, na_rep="-", max_colwidth=40)
    return f"<SweepResult {plan.config.name}: {_describe_ranking(ranking)}\n{text}>"


def format_result_html(plan: SweepPlan, ranking: pd.DataFrame) -> str:
    """Return the data, the schemes and the first rows of `ranking` as HTML."""
    schemes = (format_scheme(plan, scheme.name) for scheme in plan.validation.schemes)
    facts = plan.ensemble.list_facts() | {
        "Validation": ", ".join(schemes),
        "Ranking": _describe_ranking(ranking),
    }
    table = ranking.head(MAX_DISPLAYED_RANKS)[DISPLAYED_COLUMNS]
    html = table.to_html(index=False, float_format="{:.3f}".format, na_rep="-", border=0)
    return format_html_summary(f"SweepResult {plan.config.name}", facts) + html


def _describe_ranking(ranking: pd.DataFrame) -> str:
    shown_count = min(len(ranking), MAX_DISPLAYED_RANKS)
    return f"{shown_count} of {len(ranking)} emulators, by median RSR in the hardest scheme"
