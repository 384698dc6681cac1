import base64
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_reid import Gallery, images
from edge_reid.gallery import sightings
from tests.station.serving import serving


@pytest.fixture
def http(blocks):
    with serving(blocks) as client:
        yield client


def test_a_match_is_the_python_call_s_and_is_counted(http, blocks, photo):
    with Gallery(blocks) as gallery:
        expected = gallery.match(photo(1, 1), top=2)
    answer = http("POST", "/api/match", photo(1, 1), top=2).json
    assert answer["identity"] == expected.identity == "block-1"
    assert answer["candidates"] == [
        {"identity": each.identity, "score": round(each.score, 4)} for each in expected.candidates
    ]
    assert http("POST", "/api/match", photo(1, 1), threshold=1).json["identity"] is None
    assert http("POST", "/api/match", photo(9)).json["identity"] is None
    assert http("GET", "/health").json == {"status": "ok"}
    http("GET", "/any/path/at/all")

    families = text_string_to_metric_families(http("GET", "/metrics").body.decode())
    series = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert series["edge_reid_matches_total", "named"] == 1
    assert series["edge_reid_matches_total", "unknown"] == 2
    assert series["edge_reid_requests_total", "match", "200"] == 3
    assert series["edge_reid_requests_total", "other", "404"] == 1
    assert series["edge_reid_identities",] == 4


def test_the_evidence_points_at_the_same_spots_in_both_photos(http, photo):
    whole = images.load(photo(2))
    height, width = whole.shape[:2]
    left, top = width // 10, height // 20
    answer = http("POST", "/api/explain", images.stored_copy(whole[top:, left:].copy())).json
    evidence = answer["evidence"][0]
    assert (answer["identity"], evidence["id"]) == ("block-2", http.id_of("block-2"))
    assert answer["score"] > answer["threshold"] > 0
    assert images.load(base64.b64decode(answer["query"])).ndim == 3
    assert images.load(http("GET", f"/api/photos/{evidence['photo']}").body).ndim == 3
    points = np.array(evidence["points"])
    here = points[:, :2] * (width - left, height - top) + (left, top)
    assert np.median(np.abs(here - points[:, 2:] * (width, height))) < 0.01 * width
    assert np.mean(evidence["agreement"]) > 0.3


def test_an_object_is_enrolled_renamed_and_removed(http, photo):
    name = "a/b?c=<d> & é #1"
    new = http("POST", "/api/enroll", photo(5), identity=name).json
    assert (new["identity"], new["added"]) == (name, True)
    assert not http("POST", "/api/enroll", photo(5), identity=name).json["added"]
    path = f"/api/identities/{new['id']}"
    assert http("POST", f"{path}/photos", photo(5, 1)).json == new
    assert http("PATCH", path, identity="block-0").status == 409
    assert http("PATCH", path, identity="five").json["photos"] == 2
    assert http("POST", "/api/match", photo(5, 2)).json["identity"] == "five"

    pictures = http("GET", path).json["photo_ids"]
    assert http("DELETE", path).status == 204
    assert http("POST", "/api/match", photo(5, 2)).json["identity"] is None
    assert [http("GET", f"/api/photos/{each}").status for each in pictures] == [404, 404]
    assert http("DELETE", path).status == 404


def test_a_contradiction_is_refused_unless_forced(http, photo):
    refused = http("POST", "/api/enroll", photo(0, 1), identity="twin")
    assert refused.status == 409
    assert "already enrolled as 'block-0'; force=true" in refused.json["error"]
    assert http("POST", "/api/enroll", photo(0, 1), identity="twin", force="true").json["added"]


def test_bad_input_gets_a_reason_and_changes_nothing(http, photo):
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for reply, status, words in [
        (http("POST", "/api/match", b""), 422, "empty"),
        (http("POST", "/api/match", str(photo(0)).encode()), 422, "not a JPEG"),
        (http("POST", "/api/match", b"--x--", form), 415, "--data-binary"),
        (http("POST", "/api/match", b"x", top=0), 422, "top"),
        (http("POST", "/api/match", b"x", threshold="nan"), 422, "threshold"),
        (http("POST", "/api/enroll", b"x"), 422, "identity"),
        (http("POST", "/api/enroll", photo(6), identity="a\nb"), 422, "line break"),
        (http("DELETE", "/api/identities/block-0"), 422, "id"),
        (http("GET", "/api/identities", after="block-0"), 422, "after"),
        (http("GET", f"/api/sightings/{10**30}"), 422, "number"),
        (http("GET", "/api/sightings/1"), 404, "no sighting"),
    ]:
        assert reply.status == status
        assert words in reply.json["error"]
    assert len(http.names()) == 4


def test_names_are_searched_and_paged_though_two_are_the_same(http, blocks, photo):
    last, other = http.id_of("block-3"), http.id_of("block-2")
    http("PATCH", f"/api/identities/{http.id_of('block-0')}", identity="Éa*[1]_%")
    with closing(sqlite3.connect(blocks)) as file, file:  # as a sync may leave them
        file.execute("UPDATE identities SET name = 'block-2' WHERE name = 'block-3'")
    assert [http.names(search=text) for text in ("éA", "*", "[1]", "%")] == [["Éa*[1]_%"]] * 4
    assert http.names(search="?") == []
    listed, query = [], {}
    while query.get("after", "") is not None:
        page = http("GET", "/api/identities", limit=1, **query).json
        listed, query = listed + page["identities"], {"after": page["next"]}
    assert [each["identity"] for each in listed] == ["block-1", "block-2", "block-2", "Éa*[1]_%"]

    assert http("POST", "/api/enroll", photo(3, 1), identity="block-2").status == 409
    assert http("POST", f"/api/identities/{last}/photos", photo(3, 1)).json["id"] == last
    assert http("DELETE", f"/api/identities/{last}").status == 204
    assert http.id_of("block-2") == other


def test_the_service_and_commands_see_each_other_s_changes(http, blocks, photo, cli):
    assert http("POST", "/api/match", photo(6, 1)).json["identity"] is None
    assert cli("enroll", blocks, photo(6), "--id", "six").status == 0
    assert http("POST", "/api/match", photo(6, 1)).json["identity"] == "six"
    http("POST", "/api/enroll", photo(7), identity="seven")
    assert cli("match", blocks, photo(7, 1), "--json").records[0]["identity"] == "seven"


def test_eight_clients_match_while_one_enrols_and_removes(http, photo):
    def ask(block):
        return {http("POST", "/api/match", photo(block, 1)).json["identity"] for _ in range(6)}

    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(ask, [0, 1, 2, 3] * 2)
        for block in range(4, 8):
            new = http("POST", "/api/enroll", photo(block), identity=f"new-{block}").json
            assert http("DELETE", f"/api/identities/{new['id']}").status == 204
    assert list(answers) == [{f"block-{block}"} for block in [0, 1, 2, 3] * 2]


def test_near_misses_wait_until_a_person_settles_them(http, blocks, photo):
    def waiting(**query):
        page = http("GET", "/api/sightings", status="near-miss", **query).json
        return [seen["number"] for seen in page["sightings"]], page["next"]

    assert waiting() == ([], None)
    assert not sightings.path_of(blocks).exists()
    with sightings.Sightings(blocks) as log:
        for crop in (photo(1, 1), photo(8), photo(9)):
            log.add("north", sightings.NEAR_MISS, score=0.2, crop=crop.read_bytes())
    assert (waiting(limit=2), waiting(before=2)) == (([3, 2], 2), ([1], None))
    assert http("GET", "/api/sightings/2/crop").body == photo(8).read_bytes()

    likely = http("GET", "/api/sightings/1/explain").json["evidence"][0]["id"]
    assert http("POST", "/api/sightings/1/enroll", identity="twin").status == 409
    assert http("POST", "/api/sightings/1/assign", id=likely).json["identity"] == "block-1"
    assert http("POST", "/api/sightings/1/dismiss").json["identity"] is None
    assert http("POST", "/api/sightings/1/assign", id=likely).json["status"] == "named"
    assert http("POST", "/api/sightings/2/enroll", identity="eight").json["status"] == "enrolled"
    assert http("POST", "/api/sightings/2/dismiss").status == 409
    assert http("POST", "/api/match", photo(8, 1)).json["identity"] == "eight"
    assert http("POST", "/api/sightings/3/dismiss").json["status"] == "unknown"
    assert waiting() == ([], None)

    http("PATCH", f"/api/identities/{likely}", identity="one")
    (seen,) = http("GET", "/api/sightings", id=likely).json["sightings"]
    assert (seen["identity"], seen["gate"]) == ("one", "north")
    http("DELETE", f"/api/identities/{likely}")
    assert http("GET", "/api/sightings/1/crop").status == 404


def test_health_fails_with_the_gallery(http, blocks):
    with closing(sqlite3.connect(blocks)) as file:
        file.execute("DROP TABLE settings")
    assert http("GET", "/health").status == 503


def test_openapi_describes_the_upload_and_the_answer(http):
    schema = http("GET", "/openapi.json").json
    match = schema["paths"]["/api/match"]["post"]
    assert "application/octet-stream" in match["requestBody"]["content"]
    assert match["responses"].keys() == {"200", "4XX", "503"}
    answer = schema["components"]["schemas"]["Answer"]
    assert answer["required"] == ["identity", "score", "candidates", "ms"]
