"""The process behind `emulith ui`: MLflow's pages and tracking API, and nothing else.

`mlflow server` wraps this same application in another, which adds a chat assistant that has no
switch. That can run shell commands and ask other local ports for models, and at start-up it
removes its old containers through Docker.
"""

import os
import sys
from pathlib import Path

from emulators.registry import ARTIFACT_DIRECTORY, get_database_path


def main(host: str, port: str) -> None:
    # MLflow checks the Host and Origin of requests only if it finds a server already imported.
    import uvicorn  # isort: skip
    from mlflow.server import app, handlers

    uri = os.environ["MLFLOW_TRACKING_URI"]
    database = get_database_path(uri)
    directory = database.parent if database else Path("mlruns").resolve()
    handlers.initialize_backend_stores(uri, uri, (directory / ARTIFACT_DIRECTORY).as_uri())
    uvicorn.run(app, host=host, port=int(port), interface="wsgi", access_log=False, workers=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
