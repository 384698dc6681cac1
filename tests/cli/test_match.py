import shutil

import cv2
import numpy as np
import pytest


def test_json_is_a_line_for_each_photo_and_unknown_is_an_answer(cli, blocks, photo):
    result = cli("match", blocks, photo(1, 1), photo(9), "--json", "--top", 2)
    known, stranger = result.records
    assert result.status == 0
    assert "built-in" in result.stderr
    assert set(known) == set(stranger) >= {"image", "identity", "score", "candidates", "ms"}
    assert (known["image"], known["identity"]) == (str(photo(1, 1)), "block-1")
    assert known["candidates"][0] == {"identity": "block-1", "score": known["score"]}
    assert len(known["candidates"]) == 2
    assert stranger["identity"] is None


def test_text_is_a_line_of_columns_for_each_photo(cli, blocks, photo):
    lines = cli("match", blocks, photo(1, 1), photo(9)).stdout.splitlines()
    assert [line.split("\t")[:2] for line in lines] == [
        [str(photo(1, 1)), "block-1"],
        [str(photo(9)), "unknown"],
    ]


def test_folders_are_searched_in_sorted_order_on_any_number_of_threads(cli, blocks, lab):
    one, many = (cli("match", blocks, lab, "--json", "--threads", n).records for n in (1, 3))
    assert [record["image"] for record in one] == sorted(map(str, lab.rglob("*.jpg")))
    assert [record["candidates"] for record in one] == [record["candidates"] for record in many]


def test_a_bad_photo_gets_one_line_and_the_rest_go_on(cli, blocks, photo, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(photo(0).read_bytes()[:20_000])
    (tmp_path / "text.jpg").write_text("no photo")
    bad = ["cut.jpg", "text.jpg", "missing.jpg"]

    result = cli("match", blocks, *bad, photo(0, 1), "--json")
    assert result.status == 1
    assert [set(record) for record in result.records[:3]] == [{"image", "error"}] * 3
    assert result.records[3]["identity"] == "block-0"

    result = cli("match", blocks, *bad, photo(0, 1))
    assert (result.status, len(result.stdout.splitlines())) == (1, 1)
    assert [line.split(":")[0] for line in result.stderr.splitlines()[1:]] == bad


@pytest.mark.parametrize("name", ["托盘 1.jpg", "two\nlines\x1b[2J.jpg", "latin-\udce9.jpg"])
def test_any_file_name_gives_one_harmless_line(cli, blocks, photo, tmp_path, name):
    shutil.copy(photo(0, 1), tmp_path / name)
    assert cli("match", blocks, name, "--json").records[0]["image"] == name
    text = cli("match", blocks, name, "--explain", "why").stdout
    assert text.replace("\t", "").removesuffix("\n").isprintable()
    assert len(list(tmp_path.glob("why/*.png"))) == 1


def test_a_folder_without_photos_is_an_error(cli, blocks, tmp_path):
    (tmp_path / "empty").mkdir()
    result = cli("match", blocks, "empty")
    assert (result.status, result.stdout) == (1, "")
    assert "no photos in empty" in result.stderr


def test_explain_draws_a_picture_for_each_photo_that_is_green_where_textures_agree(
    cli, blocks, photo, tmp_path
):
    def green_share(name):
        blue, green, red = cv2.imread(str(tmp_path / "why" / name)).astype(int).T
        return np.mean(green - np.maximum(blue, red) > 30)

    arguments = ("match", blocks, photo(0, 1), photo(9, 1), "--json")
    plain, explained = cli(*arguments).records, cli(*arguments, "--explain", "why").records
    assert [r["candidates"] for r in plain] == [r["candidates"] for r in explained]
    assert green_share("0000000-1.match.png") > 0.02 > green_share("0000009-1.match.png")


def test_explain_copes_with_any_shape_and_any_model(cli, blocks, photo, global_model, tmp_path):
    pixels = cv2.imread(str(photo(0, 1)))
    odd = {"tall": np.rot90(pixels), "sliver": np.tile(pixels[:16], (1, 9, 1)), "black": pixels * 0}
    for name, shaped in odd.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), shaped)
    cli("enroll", "global.db", photo(0), "--id", "托盘" * 99, "--model", global_model)
    cli("gallery", "set", blocks, "--any-rotation")
    for gallery in (blocks, "global.db"):
        out = f"{gallery}-why"
        assert cli("match", gallery, *(f"{n}.png" for n in odd), "--explain", out).status == 0
        assert len(list((tmp_path / out).iterdir())) == 3
