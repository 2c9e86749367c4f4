"""The commands of docs/analysis-tutorial.md run unmodified, and give what the page says."""

import shlex
from pathlib import Path

import pandas as pd

from emulith.cli import main
from tests.support.manual import read_examples
from tests.support.stores import build_store_uri, list_runs
from training.tracking import open_run_writer

PAGE = "analysis-tutorial.md"


def test_tutorial_runs_from_design_to_constrained_projections():
    Path("ranges.csv").write_text(read_examples(PAGE, "csv")[0])
    Path("sweep.yaml").write_text(read_examples(PAGE, "yaml")[0])
    # One writer imports MLflow once for all commands.
    with open_run_writer():
        for command in read_examples(PAGE, "sh"):
            assert main(shlex.split(command.replace("\\\n", ""))[1:]) == 0
    namespace = {}
    exec(read_examples(PAGE, "python")[0], namespace)
    probabilities = (namespace["warming"] > 2).mean("member")
    assert probabilities.sel(rcp="rcp26") < 0.2 < 0.95 < probabilities.sel(rcp="rcp85")

    indices = pd.read_csv("sobol/indices.csv").set_index(["year", "input"])
    assert indices.loc[(2040, "feedback"), "first"] > 0.5
    assert indices.loc[(2100, "forcing"), "first"] > 0.5
    final = pd.read_csv("constrained/projections.csv").query("year == 2100")
    assert (
        ((final.upper - final.lower) / (final.prior_upper - final.prior_lower))
        .between(0.35, 0.65)
        .all()
    )
    assert pd.read_csv("next.csv").member.tolist() == [f"m{index}" for index in range(101, 121)]

    for name, metric in (
        ("sobol", "total_forcing"),
        ("constrain", "feedback_p50"),
        ("design", "run_count"),
    ):
        runs, _ = list_runs(build_store_uri("."), name)
        assert runs[0].data.metrics[metric] > 0
