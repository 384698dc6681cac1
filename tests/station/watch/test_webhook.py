import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from edge_reid.gallery.sightings import NEAR_MISS, UNKNOWN, Sightings
from edge_reid.station.watch import webhook
from edge_reid.station.watch.webhook import Receiver, Webhook


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.open.wait()
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.taken.append(record | {"login": self.headers["Authorization"]})
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *message):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as opened:
        opened.taken, opened.statuses, opened.open = [], [], threading.Event()
        opened.open.set()
        opened.url = f"http://me:secret@127.0.0.1:{opened.server_port}/hook?key=secret"
        threading.Thread(target=opened.serve_forever, args=(0.02,)).start()
        yield opened
        opened.open.set()
        opened.shutdown()


@pytest.fixture
def log(tmp_path):
    with Sightings(tmp_path / "g.db") as opened:
        yield opened


def test_what_a_receiver_missed_arrives_in_order_after_a_restart(cli, gate, belt, server, tmp_path):
    server.statuses = [503] * 1000
    first = cli("watch", gate, belt.video, *belt.roi, "--webhook", server.url, "--json")
    assert (first.status, len(first.records), server.taken) == (0, 6, [])
    assert "503" in first.stderr
    assert "secret" not in first.stderr
    server.statuses = []
    (tmp_path / "in").mkdir()
    for _ in range(2):
        cli("watch", gate, "in", "--once", "--webhook", server.url)
    assert [each["event"] for each in server.taken] == [each["event"] for each in first.records]
    assert server.taken[0]["login"] == "Basic bWU6c2VjcmV0"


def test_retries_keep_the_order_and_skip_only_what_is_refused_for_good(
    server, log, monkeypatch, eventually
):
    monkeypatch.setattr(webhook, "FIRST_WAIT", 0.01)
    log.add("north", UNKNOWN)  # from before there was a webhook
    server.statuses = [422, 302, 500, 401]
    hook = Webhook(Receiver(server.url, "token"), log, "north", threading.Event(), print)
    added = [log.add(gate, NEAR_MISS) for gate in ("north", "north", "south", "north")]
    with hook:
        eventually(lambda: len(server.taken) == 2)
        log.assign(added[1].number, b"id", "block-1")
    assert [each["event"] for each in server.taken] == [added[n].id.hex() for n in (1, 3, 1)]
    assert (server.taken[2]["identity"], server.taken[2]["login"]) == ("block-1", "Bearer token")


def test_a_receiver_that_hangs_holds_up_no_sighting(server, log):
    server.open.clear()
    with Webhook(Receiver(server.url), log, "north", threading.Event(), print) as hook:
        added = set()
        for _ in range(5):
            added.add(log.add("north", UNKNOWN).id.hex())
            hook.notify()
        assert not server.taken
        server.open.set()
    assert {each["event"] for each in server.taken} == added
