import http.client
import re
import shutil
import signal
import ssl
import stat
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from edge_reid.station.service import uploads
from tests.needs import require
from tests.station.serving import TOKEN, Client, serving, started

BEARER = {"Authorization": f"Bearer {TOKEN}"}


def private_routes(client):
    paths = client("GET", "/openapi.json").json["paths"]
    routes = [(m.upper(), re.sub(r"{\w+}", "1", p)) for p in paths for m in paths[p]]
    assert len(routes) > 15
    return [route for route in routes if route != ("GET", "/health")]


def test_with_a_token_every_route_that_tells_of_the_gallery_needs_it(blocks):
    with serving(blocks, TOKEN) as client:
        assert {client(*route).status for route in private_routes(client)} == {401}
        for wrong in (f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer", "Bearer é"):
            assert client("GET", "/api/gallery", headers={"Authorization": wrong}).status == 401
        assert client("GET", "/api/gallery", headers=BEARER | {"Host": "gate.test"}).status == 200
        assert {client("GET", path).status for path in ("/", "/page/main.js", "/health")} == {200}
        assert client("GET", "/openapi.json").json["security"] == [{"token": []}]


def test_without_a_token_requests_for_other_sites_and_names_are_refused(blocks):
    with serving(blocks) as client:
        routes = private_routes(client)
        for headers in (
            {"Origin": "https://other.test"},
            {"Origin": "null"},
            {"Origin": f"http://127.0.0.1:{client.port + 1}"},
            {"Sec-Fetch-Site": "same-site"},
            {"Host": "rebound.test", "Origin": "http://rebound.test"},
            {"Host": "127.0.0.1.rebound.test"},
            {"X-Forwarded-For": "192.0.2.1"},
        ):
            assert {client(*route, headers=headers).status for route in routes} == {403}, headers
        for host in ("localhost:9000", "[::1]:8000", "127.0.0.1"):  # as through an SSH tunnel
            own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
            assert client("GET", "/api/gallery", headers=own).status == 200
        assert client("GET", "/", headers={"Sec-Fetch-Site": "cross-site"}).status == 200  # a link


def begin_upload(connection, header, value, sent=b""):
    connection.putrequest("POST", "/api/match")
    connection.putheader(header, value)
    connection.endheaders(sent)


def test_an_upload_past_the_limit_is_refused_before_its_end(blocks, photo):
    size = photo(0, 1).stat().st_size
    with serving(blocks, max_upload_bytes=size) as client:
        chunk = b"%x\r\n%s\r\n" % (size + 1, bytes(size + 1))
        for start in (("Content-Length", size + 1), ("Transfer-Encoding", "chunked", chunk)):
            with client.connect() as connection:
                begin_upload(connection, *start)
                assert connection.getresponse().status == 413
        for _ in range(uploads.IN_HAND + 1):  # each gives its room back
            assert client("POST", "/api/match", photo(0, 1)).json["identity"] == "block-0"


def test_headers_without_end_are_cut_off_and_a_large_photo_is_not(blocks, photo):
    with serving(blocks) as client:
        with pytest.raises(ConnectionError):
            client("GET", "/health", headers={"Long": "x" * 2_000_000})
        padded = photo(0, 1).read_bytes() + bytes(2_000_000)
        assert client("POST", "/api/match", padded).json["identity"] == "block-0"


def test_stalled_uploads_hold_only_so_much_memory_and_only_so_long(blocks, monkeypatch):
    monkeypatch.setattr(uploads, "PATIENCE", 3)
    with serving(blocks, max_upload_bytes=1000) as client, ExitStack() as held:
        stalled = [held.enter_context(client.connect()) for _ in range(uploads.IN_HAND + 1)]
        for connection in stalled:
            begin_upload(connection, "Content-Length", 1000, bytes(999))
        statuses = sorted(connection.getresponse().status for connection in stalled)
        assert statuses == [408] * uploads.IN_HAND + [503]
        assert client("POST", "/api/match", bytes(1000)).status == 422


def test_the_command_says_why_it_cannot_start(cli, blocks, tmp_path):
    (tmp_path / "short").write_text("secret\n")
    with serving(blocks) as taken:
        for arguments, status, words in [
            ((blocks, "--host", "0.0.0.0"), 2, "needs a token"),
            ((blocks, "--token-file", "short"), 2, "16 to 256"),
            ((blocks, "--port", 0, "--cert", "short"), 2, "not a PEM certificate"),
            ((blocks, "--port", taken.port), 1, "already in use"),
            (("none.db", "--port", 0), 1, "there is no gallery"),
        ]:
            result = cli("serve", *arguments)
            assert result.status == status
            assert words in result.stderr
    assert not (tmp_path / "none.db").exists()


def test_a_missing_extra_is_one_line(blocks):
    code = "import sys; sys.modules['starlette'] = None; import edge_reid.__main__"
    done = subprocess.run([sys.executable, "-c", code, "serve", blocks], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"pip install '.[serve]'" in done.stderr


def test_the_command_makes_a_private_token_serves_and_stops_cleanly(blocks, photo, tmp_path):
    with started(blocks, "--token-file", file := tmp_path / "token") as (process, port, said):
        token, client = file.read_text().strip(), Client(port)
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert token not in said
        assert client("GET", "/api/gallery").status == 401
        reply = client("POST", "/api/match", photo(0, 1), {"Authorization": f"Bearer {token}"})
        assert reply.json["identity"] == "block-0"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.matrix
def test_the_command_serves_https_with_a_token_from_the_environment(blocks, tmp_path):
    require(shutil.which("openssl"), "openssl")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=gate -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-out", cert, "-keyout", key], check=True)
    context = ssl.create_default_context(cafile=cert)
    with started(blocks, "--cert", cert, "--key", key, EDGE_REID_TOKEN=TOKEN) as (_, port, _):
        for headers, status in ((BEARER, 200), ({}, 401)):
            with closing(http.client.HTTPSConnection("127.0.0.1", port, context=context)) as secure:
                secure.request("GET", "/api/gallery", headers=headers)
                assert secure.getresponse().status == status
