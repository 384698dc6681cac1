import shutil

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
