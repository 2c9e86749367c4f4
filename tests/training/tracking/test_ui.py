import socket
from pathlib import Path

import pytest

from emulators import EmulithError
from training.tracking import ui
from training.tracking.ui import serve_ui


def test_missing_store_raises_and_is_not_created():
    with pytest.raises(EmulithError, match="no MLflow store at"):
        serve_ui()
    assert not Path("mlruns").exists()


def test_busy_port_raises():
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").touch()
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        pytest.raises(EmulithError, match="--port"),
    ):
        serve_ui(busy.getsockname()[1])


def test_remote_server_error_redacts_credentials(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://ann:s3cret@tracking.invalid")
    with pytest.raises(EmulithError, match=r"open https://tracking\.invalid\.$"):
        serve_ui()


def test_a_busy_default_port_is_skipped(monkeypatch):
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        with socket.create_server(("127.0.0.1", 0)) as released:
            free_port = released.getsockname()[1]
        served_ports = []
        monkeypatch.setattr(ui, "DEFAULT_PORTS", [busy.getsockname()[1], free_port])
        monkeypatch.setattr(ui, "_run_server", lambda _, port: served_ports.append(port))
        serve_ui()
    assert served_ports == [free_port]
