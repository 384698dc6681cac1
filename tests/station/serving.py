"""The real service on a free loopback port, and a client for it."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from edge_reid.station.service import app, server
from edge_reid.station.service.desk import Desk

TOKEN = "a-token-for-these-tests"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300))

    def __call__(self, method, path, body=None, headers=None, **query):
        body = body.read_bytes() if isinstance(body, Path) else body
        with self.connect() as connection:
            target = f"{path}?{urlencode(query)}" if query else path
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def names(self, **query):
        listed = self("GET", "/api/identities", **query).json["identities"]
        return [each["identity"] for each in listed]

    def id_of(self, name):
        (found,) = self("GET", "/api/identities", name=name).json["identities"]
        return found["id"]


@contextmanager
def serving(gallery, token=None, max_upload_bytes=25_000_000):
    with (
        server.listening("127.0.0.1", 0, token is not None) as listener,
        closing(Desk(Path(gallery), 2, max_upload_bytes)) as desk,
    ):
        service = server.server_for(app.application(desk, token))
        client = Client(listener.getsockname()[1])
        thread = threading.Thread(target=service.run, args=([listener],))
        thread.start()
        try:
            yield client
        finally:
            service.should_exit = True
            thread.join()


@contextmanager
def started(*arguments, **variables):
    """The command as a process, with the port that it took and what it said until then."""
    words = [sys.executable, "-m", "edge_reid", "serve", "--port", "0", *map(str, arguments)]
    environment = os.environ | variables
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            said = ""
            while not (address := re.search(r"http.?://127\.0\.0\.1:(\d+)/", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, int(address[1]), said
        finally:
            process.kill()
