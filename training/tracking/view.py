"""An experiment's initial view in MLflow's UI, whose default hides metrics and child runs."""

import json

from emulators.registry import EXPERIMENT_TAG
from training.tracking.run import RunRecord

VIEW_NAME = EXPERIMENT_TAG.rpartition(".")[2]
MAX_METRIC_COLUMNS = 5


def get_runs_page_path(experiment_id: str) -> str:
    """Return the URL of an experiment's runs in this view, relative to the server's."""
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW_NAME}"
    return f"#/experiments/{experiment_id}/runs?{query}"


def build_view_state(run: RunRecord) -> str:
    """Return the value of `EXPERIMENT_TAG`, with the first metrics of `run` as columns."""
    if "children" not in run:
        return json.dumps({"selectedColumns": _list_metric_columns(run)})
    # Sorting by a metric that only parents have puts them first, and expands their children.
    sort_column = _list_metric_columns(run)[0]
    # The UI orders columns alphabetically, and a laptop shows only the first two.
    first_column, *other_columns = _list_metric_columns(run["children"][0])
    later_columns = [column for column in other_columns if column > first_column]
    return json.dumps(
        {
            "selectedColumns": [sort_column, first_column, *later_columns],
            "columnWidths": {"attributes.`Run Name`": 320},
            "orderByKey": sort_column,
            "orderByAsc": True,
        }
    )


def _list_metric_columns(run: RunRecord) -> list[str]:
    return [f"metrics.`{key}`" for key in run["metrics"]][:MAX_METRIC_COLUMNS]
