"""An emulator as an MLflow model: a `.emu` file and the module that loads it, with no pickle."""

import hashlib
import platform
import re
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import yaml
from mlflow import MlflowClient, entities, pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from emulators import registry
from training.tracking.run import KEY_TAG, MAX_NAME_LENGTH, PARENT_TAG, ModelRecord

REQUIRED_PACKAGES = "emulith", "mlflow", "numpy", "pandas", "xarray"
REQUIREMENTS_FILE, CONDA_FILE, PYTHON_ENV_FILE = "requirements.txt", "conda.yaml", "python_env.yaml"


def log_model(client: MlflowClient, run: entities.Run, record: ModelRecord) -> None:
    """Log an emulator among the artifacts of `run`, and as a named model that `run` outputs.

    Runs of one parent that log the same name share one named model. The call is idempotent.
    """
    run_id = run.info.run_id
    logged_model = _get_or_create_logged_model(client, run, record["name"])
    model_id = logged_model.model_id
    with tempfile.TemporaryDirectory() as model_directory:
        _write_model_files(record, run_id, Path(model_directory))
        client.log_artifacts(run_id, model_directory, registry.MODEL_DIRECTORY)
        if logged_model.source_run_id == run_id:
            client.log_model_artifacts(model_id, model_directory)
            client.finalize_logged_model(model_id, "READY")
    if not (run.outputs and run.outputs.model_outputs):
        client.log_outputs(run_id, [entities.LoggedModelOutput(model_id, 0)])


def _get_or_create_logged_model(
    client: MlflowClient, run: entities.Run, name: str
) -> entities.LoggedModel:
    experiment_id, owner_id = run.info.experiment_id, run.data.tags.get(PARENT_TAG, run.info.run_id)
    key = hashlib.sha256(f"{owner_id} {name}".encode()).hexdigest()
    if models := client.search_logged_models([experiment_id], f"tags.`{KEY_TAG}` = '{key}'"):
        return models[0]
    valid_name = re.sub(r"""[/:.%"']""", "_", name)[:MAX_NAME_LENGTH]
    return client.create_logged_model(experiment_id, valid_name, run.info.run_id, {KEY_TAG: key})


def _write_model_files(record: ModelRecord, run_id: str, directory: Path) -> None:
    # MLflow enforces an input schema by dropping other columns, such as the caller's scenario
    # labels, and by refusing a list of tables. The inputs are therefore listed in `metadata`.
    params = [ParamSpec("baseline", "double", None), ParamSpec("extrapolate", "boolean", None)]
    outputs = Schema([ColSpec(kind, name) for name, kind in record["outputs"].items()])
    model = Model(
        registry.MODEL_DIRECTORY,
        run_id,
        signature=ModelSignature(outputs=outputs, params=ParamSchema(params)),
        metadata={"name": record["name"], "inputs": record["inputs"]},
    )
    pyfunc.add_to_model(
        model,
        registry.__name__,
        registry.MODEL_FILE,
        conda_env=CONDA_FILE,
        python_env=PYTHON_ENV_FILE,
        model_config={"baseline": None, "units": None, "extrapolate": False},
    ).save(directory / "MLmodel")
    shutil.copyfile(record["path"], directory / registry.MODEL_FILE)
    requirements = [f"{package}=={version(package)}" for package in REQUIRED_PACKAGES]
    python = platform.python_version()
    conda_environment = {
        "name": "emulith",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    python_environment = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": [f"-r {REQUIREMENTS_FILE}"],
    }
    (directory / REQUIREMENTS_FILE).write_text("\n".join([*requirements, ""]))
    (directory / CONDA_FILE).write_text(yaml.safe_dump(conda_environment))
    (directory / PYTHON_ENV_FILE).write_text(yaml.safe_dump(python_environment))
