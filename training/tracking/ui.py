"""MLflow's web interface, served on the loopback address only."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

from emulators.data.errors import EmulithError
from emulators.registry import (
    build_mlflow_environment,
    get_tracking_uri,
    open_for_reading,
    redact_credentials,
)
from training.tracking.view import get_runs_page_path

HOST = "127.0.0.1"
# On macOS, the AirPlay receiver listens on the first of these.
DEFAULT_PORTS = range(5000, 5100)
EXPERIMENT_SEARCH_PATH = (
    "/api/2.0/mlflow/experiments/search?max_results=20&order_by=creation_time+DESC"
)
SERVER_ENVIRONMENT = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}


def serve_ui(port: int | None = None) -> None:
    """Serve the store on loopback until interrupted, and print a link to each experiment.

    Args:
        port: The TCP port, or 0 for any. Defaults to the first free port from 5000.

    Raises:
        EmulithError: If there is no local store, `port` is in use, or the server fails.
    """
    uri = get_tracking_uri()
    if uri.startswith(("http:", "https:")):
        address = redact_credentials(uri, uri)
        raise EmulithError(f"Runs go to a server that has its own UI: open {address}.")
    with open_for_reading(uri) as readable_uri:
        port = _choose_port(port)
        print(f"Starting MLflow on {redact_credentials(uri, uri)}", flush=True)
        _run_server(readable_uri, port)


def _run_server(uri: str, port: int) -> None:
    command = [sys.executable, "-P", "-m", "training.tracking.server", HOST, str(port)]
    # In the environment, a password does not show in the list of processes.
    environment = dict(os.environ) | build_mlflow_environment(uri) | SERVER_ENVIRONMENT
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            address, links = f"http://{HOST}:{port}/", []
            for name, experiment_id in _wait_for_experiments(server, port):
                links.append(address + get_runs_page_path(experiment_id))
                print(f"  {name}: {links[-1]}")
            if server.poll() is None:
                # The bare address opens MLflow's page for language models, which shows no runs.
                print(f"Serving {links[0] if links else address} until Ctrl-C.", flush=True)
            if server.wait():
                log.seek(0)
                last_lines = "".join(log.readlines()[-3:]).strip()
                raise EmulithError(
                    f"MLflow's server stopped: {redact_credentials(last_lines, uri)}"
                )
        finally:
            server.terminate()
            # After an interrupt, `Popen` itself waits only briefly, and the port would stay in use.
            server.wait()


def _choose_port(requested_port: int | None) -> int:
    """Return `requested_port`, where 0 means any free port, or else the first free default."""
    if requested_port is None:
        for port in DEFAULT_PORTS:
            # Without SO_REUSEADDR, macOS also refuses a port that is taken on all interfaces.
            with suppress(OSError), socket.socket() as probe:
                probe.bind((HOST, port))
                return port
    try:
        with socket.create_server((HOST, requested_port or 0)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise EmulithError(
            f"Port {requested_port} is not free. Choose another with --port, or omit --port."
        ) from error


def _wait_for_experiments(server: subprocess.Popen[bytes], port: int) -> list[tuple[str, str]]:
    """Return the names and IDs of the newest experiments, once the server responds."""
    while server.poll() is None:
        with suppress(ConnectionError), closing(HTTPConnection(HOST, port)) as connection:
            connection.request("GET", EXPERIMENT_SEARCH_PATH)
            experiments = json.load(connection.getresponse()).get("experiments", [])
            return [(e["name"], e["experiment_id"]) for e in experiments if e["name"] != "Default"]
        time.sleep(0.2)
    return []
