"""Idempotent writing of runs to a store: logging again completes an interrupted run."""

import getpass
import time
from importlib.metadata import version

from mlflow import MlflowClient, entities
from mlflow.entities import Dataset, DatasetInput, Metric, Param

from emulators.registry import EXPERIMENT_TAG
from training.tracking import view
from training.tracking.run import KEY_TAG, MAX_TAG_LENGTH, PARENT_TAG, RunRecord
from training.tracking.store import connect_store, get_or_create_experiment, lock_store

# The position of a top-level run in its experiment, from 1. Its children have the same tag.
NUMBER_TAG = "run_number"
# The experiment's last `NUMBER_TAG`.
COUNT_TAG = "emulith.run_count"
USER_TAG = "mlflow.user"


def record_run(uri: str, run: RunRecord) -> str:
    """Log `run` and its children in the experiment of its name, unless already logged.

    Args:
        uri: The tracking URI.
        run: The run to log.

    Returns:
        The run's ID.
    """
    client = connect_store(uri)
    with lock_store(uri):
        experiment_id = get_or_create_experiment(client, uri, run["name"])
        # A run is RUNNING only while its writer holds the lock, so these writers were killed.
        for stale_run in _search_runs(
            client, experiment_id, f"tags.`{KEY_TAG}` != '' and status = 'RUNNING'"
        ):
            if stale_run.data.tags.get(USER_TAG) == getpass.getuser():
                client.set_terminated(stale_run.info.run_id, "KILLED")
        existing_runs = _search_runs(client, experiment_id, f"tags.`{KEY_TAG}` = '{run['key']}'")
        if existing_runs:
            stored_run = existing_runs[0]
        else:
            tags = {NUMBER_TAG: str(_increment_run_count(client, experiment_id))}
            start_time = _get_time_ms() - _get_duration_ms(run)
            stored_run = _create_run(client, experiment_id, run, start_time, tags)
        client.set_experiment_tag(experiment_id, EXPERIMENT_TAG, view.build_view_state(run))
        _complete_run(client, stored_run, run)
    return stored_run.info.run_id


def _increment_run_count(client: MlflowClient, experiment_id: str) -> int:
    """Return the number of the experiment's next top-level run."""
    if stored_count := client.get_experiment(experiment_id).tags.get(COUNT_TAG):
        count = int(stored_count)
    else:
        runs = _search_runs(client, experiment_id, f"tags.`{KEY_TAG}` != ''")
        count = sum(PARENT_TAG not in run.data.tags for run in runs)
    client.set_experiment_tag(experiment_id, COUNT_TAG, count + 1)
    return count + 1


def _create_run(
    client: MlflowClient, experiment_id: str, run: RunRecord, start_time: int, tags: dict[str, str]
) -> entities.Run:
    suffix = "" if tags[NUMBER_TAG] == "1" else f" #{tags[NUMBER_TAG]}"
    return client.create_run(
        experiment_id, start_time, _build_tags(run) | tags, run["name"] + suffix
    )


def _complete_run(client: MlflowClient, stored_run: entities.Run, run: RunRecord) -> None:
    """Add what `stored_run` lacks. A run is marked as finished last, after its children."""
    run_id, stored_data = stored_run.info.run_id, stored_run.data
    if stored_run.info.status == "FINISHED":
        if not run["files"] or client.list_artifacts(run_id):
            return
        # Its artifacts were deleted. Reopening it lets a later call finish an interrupted repair.
        client.update_run(run_id, "RUNNING")
    client.log_batch(
        run_id,
        [
            Metric(k, v, _get_time_ms(), 0)
            for k, v in run["metrics"].items()
            if k not in stored_data.metrics
        ],
        [Param(k, v) for k, v in run["parameters"].items() if k not in stored_data.params],
    )
    if histories := run.get("histories"):
        # MLflow ignores a point that it has, so a fixed timestamp makes this idempotent.
        points = [
            Metric(name, value, stored_run.info.start_time, step)
            for name, values in histories.items()
            for step, value in enumerate(values, 1)
        ]
        client.log_batch(run_id, points)
    if "dataset" in run:
        client.log_inputs(run_id, [DatasetInput(Dataset(**run["dataset"]))])
    for name, file in run["files"].items():
        client.log_artifact(run_id, file, name.rpartition("/")[0] or None)
    if "emulator" in run:
        from training.tracking.model import log_model  # It imports `mlflow.pyfunc`.

        log_model(client, stored_run, run["emulator"])
    if "children" in run:
        _write_children(client, stored_run, run["children"])
    client.set_terminated(run_id, end_time=stored_run.info.start_time + _get_duration_ms(run))


def _write_children(
    client: MlflowClient, parent_run: entities.Run, children: list[RunRecord]
) -> None:
    parent = parent_run.info
    tags = {PARENT_TAG: parent.run_id, NUMBER_TAG: parent_run.data.tags.get(NUMBER_TAG, "1")}
    existing_runs = _search_runs(
        client, parent.experiment_id, f"tags.`{PARENT_TAG}` = '{parent.run_id}'"
    )
    by_key = {child.data.tags.get(KEY_TAG): child for child in existing_runs}
    # The UI lists the newest first, so starts a millisecond apart keep the children's order.
    for start_time, child in enumerate(reversed(children), parent.start_time):
        stored_run = by_key.get(child["key"])
        stored_run = stored_run or _create_run(
            client, parent.experiment_id, child, start_time, tags
        )
        _complete_run(client, stored_run, child)


def _get_time_ms() -> int:
    return int(time.time() * 1000)


def _get_duration_ms(run: RunRecord) -> int:
    return int(run.get("seconds", 0) * 1000)


def _build_tags(run: RunRecord) -> dict[str, str]:
    note = (
        {"mlflow.note.content": run["description"][:MAX_TAG_LENGTH]} if "description" in run else {}
    )
    origin = {"mlflow.source.name": "emulith", "emulith.version": version("emulith")}
    return {
        KEY_TAG: run["key"],
        USER_TAG: getpass.getuser(),
        **origin,
        **note,
        **run.get("tags", {}),
    }


def _search_runs(
    client: MlflowClient, experiment_id: str, filter_string: str
) -> list[entities.Run]:
    return client.search_runs([experiment_id], filter_string, max_results=50_000)
