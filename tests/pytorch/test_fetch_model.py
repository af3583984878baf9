"""scripts/fetch-model and the Python package's downloads, against a stand-in for the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from harness import BUILD, ROOT, TINY_CONFIG
from safetensors.numpy import save

MODEL = {"config.json": b"{}", "model.safetensors": b"weights", "pytorch_model.bin": b"pickle"}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, path = self.server.files, self.path.partition("?")[0]
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        if self.server.refuses in path:
            self.send_error(403)
            return b""
        if "/resolve/" in path:
            body = files[path.rpartition("/")[2]]
        elif "/tree/" in path:
            entries = [{"type": "file", "path": name, "size": len(files[name]), "oid": commit} for name in files]
            body = json.dumps(entries).encode()
        else:
            body = json.dumps({"id": "us/net", "sha": commit}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.refuses = dict(MODEL), "nothing"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run_with(hub, home, command, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHON": sys.executable}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_DISABLE_TELEMETRY": "1"}
    return subprocess.run(command, cwd=home, env=environment | variables, capture_output=True, text=True)


def fetch(hub, folder, **variables):
    return run_with(hub, folder.parent, [ROOT / "scripts/fetch-model", "us/net", folder], **variables)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_success_means_that_the_folder_holds_the_hubs_model(hub, tmp_path):
    folder = tmp_path / "net"
    assert fetch(hub, folder).returncode == 0
    assert files_in(folder) == {"config.json": b"{}", "model.safetensors": b"weights"}

    hub.files["model.safetensors"] = b"better weights"
    failures = [fetch(hub, folder, HF_HUB_OFFLINE="1")]
    for refused in "/api/", "/model.safetensors":
        hub.refuses = refused
        failures.append(fetch(hub, folder))
    for failure in failures:
        assert (failure.returncode, failure.stdout) == (2, "")
        assert "cannot download us/net" in failure.stderr

    hub.refuses = "nothing"
    assert fetch(hub, folder).returncode == 0
    assert files_in(folder)["model.safetensors"] == b"better weights"


def test_the_python_package_fetches_a_hub_name_unless_it_is_offline(hub, tmp_path):
    hub.files["model.safetensors"] = save({"0.bias": np.zeros(16, "<f4")})
    config = TINY_CONFIG | {"model": TINY_CONFIG["model"] | {"init_from": "us/net"}}
    command = [sys.executable, "-c", f"import lockstep; lockstep.train({config})"]
    package = {"PYTHONPATH": str(ROOT / "python"), "LOCKSTEP_BIN": str(BUILD / "lockstep")}
    offline = run_with(hub, tmp_path, command, HF_HUB_OFFLINE="1", **package)
    assert "HF_HUB_OFFLINE is set" in offline.stderr
    assert "hf download us/net" in offline.stderr

    online = run_with(hub, tmp_path, command, **package)
    assert online.returncode == 0, online.stderr
    (snapshot,) = tmp_path.glob(".cache/huggingface/hub/models--us--net/snapshots/*")
    assert sorted(files_in(snapshot)) == ["config.json", "model.safetensors"]


def test_the_files_that_say_how_to_prepare_the_data_come_too(hub, tmp_path):
    preparation = {"preprocessor_config.json": b"{}", "columns.json": b"{}", "nodes.txt": b"a\n"}
    hub.files |= preparation
    assert fetch(hub, tmp_path / "net").returncode == 0
    assert files_in(tmp_path / "net").items() >= preparation.items()


@pytest.mark.parametrize(("name", "cause"), [("model.safetensors", "overwritten"), ("tokenizer.json", "is no part of")])
def test_a_folder_with_another_models_files_is_left_alone(hub, tmp_path, name, cause):
    folder = tmp_path / "net"
    folder.mkdir()
    (folder / name).write_bytes(b"mine")
    failure = fetch(hub, folder)
    assert failure.returncode == 2
    assert cause in failure.stderr
    assert files_in(folder) == {name: b"mine"}
