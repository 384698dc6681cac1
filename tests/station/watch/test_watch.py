import csv
import io
import os
import signal

import cv2
import numpy as np
import pytest

from benchmarks.conveyor import write_video
from edge_reid import Gallery, Match
from edge_reid.gallery.gallery import Candidate
from edge_reid.gallery.sightings import Sightings
from edge_reid.station.watch.gate import combine
from edge_reid.station.watch.quality import quality_of


def shown(records):
    return [record["identity"] or record["status"] for record in records]


def test_each_block_of_a_video_is_one_stored_event(cli, gate, belt):
    done = cli("watch", gate, belt.video, *belt.roi, "--gate", "north", "--json")
    assert (done.status, shown(done.records)) == (0, belt.shown)
    with Sightings(gate) as log, Gallery(gate) as gallery:
        stored = list(log.history())
        assert [each.id.hex() for each in stored] == [each["event"] for each in done.records]
        assert gallery.match(log.crop(stored[0].number)).identity == "block-0"
        assert len(gallery.identities()) == 4
    (listed,) = cli("sightings", gate, "block-2", "--json").records
    assert (listed["gate"], listed["time"]) == ("north", done.records[2]["time"])


def test_automatic_enrolment_takes_the_stranger_alone_and_once(cli, gate, belt):
    first, second = (
        cli("watch", gate, belt.video, *belt.roi, "--auto-enroll", "--json").records for _ in "12"
    )
    assert [record["status"] for record in first][3:] == ["unreadable", "enrolled", "named"]
    assert (second[4]["status"], second[4]["identity"]) == ("named", first[4]["identity"])
    assert cli("gallery", "info", gate, "--json").records[0]["identities"] == 5


def test_a_blurred_view_of_an_enrolled_object_does_not_become_its_twin(
    cli, blocks, photo, tmp_path
):
    (inbox := tmp_path / "in").mkdir()
    for run in (25, 35, 50):
        cv2.imwrite(str(inbox / f"{run}.png"), cv2.blur(cv2.imread(str(photo(0, 1))), (run, 1)))
    done = cli("watch", blocks, inbox, "--once", "--auto-enroll", "--json")
    assert "near-miss" in shown(done.records)
    assert set(shown(done.records)) <= {"block-0", "near-miss", "unreadable"}


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([("a", 0.4), ("a", 0.1)], "a"),
        ([("a", 0.2), ("a", 0.4)], "a"),
        ([("b", 0.1), ("a", 0.4)], "near-miss"),
        ([("a", 0.4), ("b", 0.5)], "near-miss"),
        ([("a", 0.2), ("a", 0.2)], "near-miss"),
        ([("a", 0.1), ("b", 0.0)], "unknown"),
    ],
)
def test_frames_must_agree(frames, expected):
    matches = [Match(n if s >= 0.3 else None, s, (Candidate(n, s),), 0) for n, s in frames]
    answer = combine(matches, near=0.15)
    assert (answer.name or answer.status) == expected


def test_a_folder_s_photos_are_reported_once_across_restarts(cli, blocks, photo, tmp_path):
    (inbox := tmp_path / "in").mkdir()
    (inbox / "a.jpg").write_bytes(photo(0, 1).read_bytes())
    (inbox / "b.jpg").write_bytes(photo(1, 1).read_bytes()[:-4000])
    first = cli("watch", blocks, inbox, "--once", "--json")
    assert first.status == 1
    assert {each.get("identity", "error") for each in first.records} == {"block-0", "error"}
    (inbox / "b.jpg").write_bytes(photo(1, 1).read_bytes())
    second = cli("watch", blocks, inbox, "--once", "--json", "--roi", "10,10,460,270")
    assert (second.status, shown(second.records)) == (0, ["block-1"])


def test_a_sub_folder_that_fails_to_list_once_is_not_reported_again(
    cli, blocks, photo, tmp_path, monkeypatch
):
    def scandir(path, real=os.scandir):
        return real(path / "absent" if path.name == "share" else path)

    for block, folder in enumerate(("in", "in/share")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.jpg").write_bytes(photo(block, 1).read_bytes())
    words = ("watch", blocks, "in", "--once", "--json")
    assert len(cli(*words).records) == 2
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert cli(*words).records == []
    assert cli(*words).records == []


def test_a_running_watch_waits_for_a_whole_photo_sees_enrolments_and_ends_cleanly(
    running, blocks, photo, tmp_path
):
    (inbox := tmp_path / "in").mkdir()
    slow = photo(7, 1).read_bytes()
    (inbox / "slow.jpg").write_bytes(slow[:-4000])
    (inbox / "whole.jpg").write_bytes(photo(0, 1).read_bytes())
    watch = running(blocks, inbox)
    assert watch.event()["identity"] == "block-0"
    with Gallery(blocks) as gallery:
        gallery.enroll("new", photo(7))
    with (inbox / "slow.jpg").open("ab") as file:
        file.write(slow[-4000:])
    assert watch.event()["identity"] == "new"
    watch.process.send_signal(signal.SIGTERM)
    assert (watch.event(), watch.process.wait()) == (None, 0)


def test_setup_saves_a_picture_and_needs_no_gallery(cli, belt, tmp_path):
    (record,) = cli("watch", "no.db", belt.video, *belt.roi, "--setup", "a.jpg", "--json").records
    assert (record["good"], record["width"]) == (True, 640)
    assert cv2.imread(str(tmp_path / "a.jpg")).shape[1] == 1280


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 6), "Out of focus"),
        (lambda pixels: cv2.blur(pixels, (25, 1)), "Motion blur"),
        (lambda pixels: pixels // 12, "Too dark"),
        (lambda pixels: cv2.add(pixels, pixels), "Glare"),
        (lambda pixels: pixels[:80, :120], "Too few"),
        (np.zeros_like, "No texture"),
    ],
)
def test_advice_names_the_fault(photo, spoil, advice):
    pixels = cv2.imread(str(photo(0)))
    assert not quality_of(pixels).advice
    assert any(line.startswith(advice) for line in quality_of(spoil(pixels)).advice)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--roi", "1,2,3"], "X,Y,W,H"),
        (["--roi", "-1,0,99,99"], "X,Y,W,H"),
        (["--roi", "0,0,0,0"], "at least"),
        (["--roi", "600,0,99,99"], "640 × 416"),
        (["--size", "big"], "WxH"),
        (["--gate", " "], "empty"),
        (["--setup", "gate.db"], ".jpg"),
        (["--webhook", "file:///x"], "http"),
    ],
)
def test_wrong_usage_is_explained(cli, gate, belt, options, message):
    done = cli("watch", gate, belt.video, *options)
    assert (done.status, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_source_that_is_no_video_is_an_error(cli, gate, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    write_video(tmp_path / "empty.avi", [], (64, 64))
    for source in ("text.mp4", "empty.avi", "missing.mp4", "/dev/video-none"):
        done = cli("watch", gate, source)
        assert done.status == 1
        assert source in done.stderr.splitlines()[-1]


def test_csv_follows_renames_and_holds_no_formula(cli, gate, belt, tmp_path):
    assert cli("sightings", gate, "--csv", "-").stdout.startswith("time,gate,")
    cli("watch", gate, belt.video, *belt.roi, "--gate", 'Tür;@"1",2')
    cli("gallery", "rename", gate, "block-0", "=1+1")
    assert cli("sightings", gate, "--csv", "out.csv", "--since", "2020-01-01T00:00Z").status == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert len(rows) == 6
    assert [rows[0][key] for key in ("identity", "seen_as")] == ["'=1+1", "block-0"]
    assert rows[0]["gate"] == 'Tür;\'@"1",2'
    assert cli("sightings", gate, "--until", "2020-01-01").stdout == ""
    assert cli("sightings", gate, "--status", "unreadable").stdout.count("\n") == 1
    for wrong in (["--since", "yesterday"], ["--status", "lost"], ["--csv", gate]):
        assert cli("sightings", gate, *wrong).status == 2
