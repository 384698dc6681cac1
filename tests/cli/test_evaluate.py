import shutil
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from edge_reid import images
from edge_reid.model.file import join_seen

KEYS = {
    "rank1",
    "rank5",
    "rank10",
    "map",
    "minp",
    "identified",
    "false_match",
    "queries",
    "gallery",
}


@pytest.fixture
def place(photo, tmp_path):
    """Copy a photo to a path in the working folder."""

    def copy(path, block, view):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(photo(block, view), tmp_path / path)

    return copy


@pytest.fixture
def pairs(place):
    return [place(f"set/{block}/{view}.jpg", block, view) for block in range(3) for view in (0, 1)]


def test_the_figures_come_as_json_or_as_a_table(cli, pairs):
    result = cli("evaluate", "set", "--json")
    (scores,) = result.records
    assert (result.status, scores["rank1"], scores["queries"], scores["gallery"]) == (0, 1, 6, 6)
    assert set(scores) >= KEYS
    assert "built-in" in result.stderr
    assert cli("evaluate", "set").stdout.splitlines()[0].split() == ["Rank-1", "1.0000"]


def test_an_unreadable_photo_gets_one_line_and_the_rest_are_scored(cli, pairs, tmp_path):
    (tmp_path / "set/0/2.jpg").write_text("no photo")
    result = cli("evaluate", "set", "--json")
    assert (result.status, result.records[0]["queries"]) == (1, 6)
    assert result.stderr.count("2.jpg") == 1


def test_identities_that_the_model_has_seen_are_left_out(cli, pairs, repack):
    digests = list(map(images.digest, pairs))
    result = cli(
        "evaluate", "set", "--json", "--model", repack({"seen.bin": join_seen(digests[:1])})
    )
    assert result.records[0]["queries"] == 4
    assert "2 remain" in result.stderr

    result = cli("evaluate", "set", "--model", repack({"seen.bin": join_seen(digests)}))
    assert (result.status, result.stdout) == (1, "")
    assert "none remain" in result.stderr


def test_so_is_one_that_it_saw_in_other_photos_of_the_training_split(cli, place, repack):
    for block in (0, 1):
        place(f"set/gallery/{block}/0.jpg", block, 0)
        place(f"set/query/{block}/1.jpg", block, 1)
    seen = join_seen([images.digest(place("set/train/0/2.jpg", 0, 2))])
    result = cli("evaluate", "set", "--json", "--model", repack({"seen.bin": seen}))
    assert result.records[0]["queries"] == 1


@pytest.mark.parametrize("local", [True, False])
def test_evaluate_agrees_with_enroll_and_match(cli, place, global_model, local):
    model = "builtin" if local else global_model
    for block in range(6):
        place(f"set/gallery/{block}/0.jpg", block, 0)
    for block in range(9):
        place(f"set/query/{block}/1.jpg", block, 1)
    place("set/gallery/copy/0.jpg", 1, 0)  # refused, so that its query gets another's name
    place("set/query/copy/0.jpg", 1, 0)
    cv2.imwrite(str(place("set/gallery/2/0.jpg", 2, 0)), np.zeros((99, 99), np.uint8))

    enrolled = cli("enroll", "new.db", "set/gallery", "--model", model, "--json").records
    matches = cli("match", "new.db", "set/query", "--json").records
    right = sum(match["identity"] == match["image"].split("/")[2] for match in matches)
    wrong = sum(match["identity"] is not None for match in matches) - right
    (scores,) = cli("evaluate", "set", "--model", model, "--json").records
    assert scores["refused"] == sum("error" in record for record in enrolled) == 2
    assert (scores["identified"], scores["false_match"]) == (right / 7, wrong / 10)
    assert wrong == 1


def test_a_query_that_is_a_copy_of_a_gallery_photo_is_reported(cli, place, pairs):
    assert cli("evaluate", "set", "--json").records[0]["copies"] == 0
    place("set/1/again.jpg", 1, 0)
    result = cli("evaluate", "set", "--shots", "1", "--json")
    assert result.records[0]["copies"] == 1
    assert "inflates accuracy" in result.stderr
    assert "set/1/again.jpg" in result.stderr


def test_a_pattern_names_the_photos_of_a_flat_folder(cli, place):
    for block in range(3):
        for view in (0, 1):
            place(f"flat/plate{block}-{view}.jpg", block, view)
    pattern = ("--pattern", r"plate(?P<identity>\d)")
    (scores,) = cli("evaluate", "flat", *pattern, "--json").records
    assert (scores["identified"], scores["queries"]) == (1, 6)
    enrolled = cli("enroll", "new.db", "flat", *pattern, "--json").records
    assert [record["identity"] for record in enrolled] == list("001122")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_the_report_shows_each_mistake_and_keeps_names_as_text(cli, place, tmp_path):
    hostile = '"><script>&amp;'
    for block in range(3):
        place(f"set/gallery/{block}/0.jpg", block, 0)
    place("set/query/0/1.jpg", 0, 1)
    place("set/query/1/other.jpg", 8, 1)  # stays unknown
    place(f"set/query/{hostile}/1.jpg", 2, 1)  # a stranger, who gets the name 2
    result = cli("evaluate", "set", "--json", "--report", "out/report.html")
    assert (result.status, result.records[0]["identified"]) == (0, 0.5)

    page = Page(tmp_path / "out/report.html")
    assert {"Wrong names: 1", "Enrolled, but answered unknown: 1", "50.00%"} <= set(page.texts)
    assert {f"Stranger: {hostile}", "Query: 1", "threshold 0.30"} <= set(page.texts)
    names = [name for name, _ in page.tags]
    assert (names.count("svg"), names.count("script")) == (2, 0)
    sources = [each["src"] for _, each in page.tags if "src" in each]
    assert len(sources) >= 4
    assert all(source.startswith("data:image/jpeg") for source in sources)


def test_a_report_never_replaces_a_file_of_another_kind(cli, pairs):
    before = pairs[0].read_bytes()
    assert cli("evaluate", "set", "--report", pairs[0]).status == 2
    assert pairs[0].read_bytes() == before
