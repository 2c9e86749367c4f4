"""The report's sections, rendered as one page."""

from importlib.metadata import version
from pathlib import Path

import jinja2

from emulators.data.atomic_write import write_atomically
from training.report import (
    explanation,
    findings,
    frontiers,
    maps,
    overview,
    reliability,
    series,
    skill,
)
from training.report.figures import Cell, Chart, Figure
from training.report.scope import Scope
from training.sweeps.results import SweepResult


def write_report(result: SweepResult, path: str | Path) -> None:
    """Write a sweep's report as one self-contained HTML file.

    A figure for which the sweep lacks the data is omitted.

    Args:
        result: The sweep's result.
        path: The file to write. It is replaced atomically.
    """
    scope = Scope(result)
    all_sections: dict[str, list[Figure]] = {
        "Ranking": [overview.build_ranking_figure(scope), overview.build_failure_figure(result)],
        "Skill": [skill.build_sector_figure(scope), *skill.build_comparison_figures(scope)],
        "Map": [maps.build_map_figure(scope)],
        "Series" if scope.has_series else "Values": series.build_series_figures(scope),
        "Unseen groups": [
            reliability.build_procedure_figure(scope),
            reliability.build_group_figure(scope),
        ],
        "Intervals": [
            reliability.build_coverage_figure(scope),
            reliability.build_sector_coverage_figure(scope),
        ],
        "What helps": [
            frontiers.build_input_count_figure(scope),
            frontiers.build_impact_range_figure(scope),
        ],
        "Explanation": [
            explanation.build_selection_figure(scope),
            explanation.build_importance_figure(scope),
            explanation.build_response_figure(scope),
        ],
        "Costs": [overview.build_cost_figure(scope), overview.build_configuration_figure(scope)],
    }
    sections = {
        title: [figure for figure in figures if figure.views]
        for title, figures in all_sections.items()
    }
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("assets"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests["chart"] = lambda view: isinstance(view, Chart)
    environment.tests["cell"] = lambda content: isinstance(content, Cell)
    page = environment.get_template("page.html").render(
        name=result.plan.config.name,
        summary=overview.build_summary(scope),
        best_name=scope.emulators[0],
        findings=list(findings.generate_findings(scope)),
        leakage_advice=findings.format_leakage_advice(scope),
        sections={title: figures for title, figures in sections.items() if figures},
        fingerprint=result.plan.fingerprint[:16],
        version=version("emulith"),
    )
    with write_atomically(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
