"""Downloads, against a loopback server that misbehaves on request."""

import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fedsc.datasets import downloads
from fedsc.datasets.downloads import Archive, fetch
from fedsc.errors import InputError

CONTENT = random.Random(0).randbytes(300_000)
HALF = CONTENT[:150_000]
# name -> status, headers, body
ANSWERS = {
    "whole": (200, {"Content-Length": len(CONTENT)}, CONTENT),
    "moved": (302, {"Location": "/elsewhere.zip"}, b""),
    "busy": (503, {}, b"busy"),
    "missing": (404, {}, b"not found"),
    "page": (200, {"Content-Type": "text/html"}, b"<html>Please log in</html>"),
    "cut": (200, {"Content-Length": len(CONTENT)}, HALF),
    "half": (200, {}, HALF),
    "changed": (200, {}, CONTENT[::-1]),
    "longer": (200, {}, CONTENT + b"more"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        script = self.server.script
        answer = script[min(self.server.requests, len(script) - 1)]
        self.server.requests += 1
        if answer == "silent":
            self.rfile.read()  # until the client gives up
            return
        status, headers, body = ANSWERS[answer]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Gives the answers in its `script`, and then repeats the last."""
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/set.zip"
        server.archive = Archive(url, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))
        server.script, server.requests = ["whole"], 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("script", [["whole"], ["moved", "whole"], ["busy", "cut", "whole"]])
def test_the_archive_arrives_with_progress(server, tmp_path, capsys, script):
    server.script, target = script, tmp_path / "new folder" / "set.zip"
    fetch(server.archive, target)
    assert target.read_bytes() == CONTENT
    assert list(target.parent.iterdir()) == [target]
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("busy", "503"),
        ("missing", "404"),
        ("cut", "Connection broken"),
        *((answer, "checksum") for answer in ("page", "half", "changed", "longer")),
    ],
)
def test_a_failure_leaves_nothing_and_says_what_to_do(server, tmp_path, answer, cause):
    server.script, target = [answer], tmp_path / "set.zip"
    with pytest.raises(InputError) as caught:
        fetch(server.archive, target)
    for words in (server.archive.url, cause, f"put it at {target}", "data.path"):
        assert words in str(caught.value)
    assert server.requests == 4
    assert not list(tmp_path.iterdir())


def test_a_silent_server_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT", 0.05)
    server.script = ["silent"]
    with pytest.raises(InputError, match="timed out"):
        fetch(server.archive, tmp_path / "set.zip")


def test_a_file_supplied_by_hand_is_checked_and_never_replaced(server, tmp_path):
    target = tmp_path / "set.zip"
    target.write_bytes(CONTENT)
    fetch(server.archive, target)
    target.write_bytes(HALF)
    with pytest.raises(InputError, match=r"checksum.*remove it"):
        fetch(server.archive, target)
    assert target.read_bytes() == HALF
    assert server.requests == 0
