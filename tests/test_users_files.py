"""Files as users have them give the clean file's answer, through every interface."""

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from edge_reid import Gallery
from tests.station.serving import serving


@pytest.fixture(scope="module")
def files(photo, tmp_path_factory):
    """One photo of block 1, saved in many ways."""
    folder, clean = tmp_path_factory.mktemp("Fotos für 倉庫"), Image.open(photo(1, 1))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("turned.jpg", "turned.png", "turned.tiff", "turned.webp"):
        clean.rotate(90, expand=True).save(folder / name, exif=exif, quality=95)
    clean.save(folder / "PROGRESSIVE.JPG", progressive=True, quality=95)
    clean.save(folder / "a png in truth.jpeg", "PNG")
    for mode, name in (
        ("CMYK", "cmyk.jpg"),
        ("P", "pâlette.png"),
        ("RGBA", "α.png"),
        ("L", "g.bmp"),
    ):
        clean.convert(mode).save(folder / name)
    pillow_heif.from_pillow(clean).save(folder / "IMG_0001.HEIC", quality=90)
    for bits in (10, 12, 16):
        deep = np.asarray(clean, np.uint16)[..., ::-1] << bits - 8
        for suffix in (".png", ".tif"):
            (folder / f"{bits}-bit{suffix}").write_bytes(cv2.imencode(suffix, deep)[1])
    return sorted(folder.iterdir())


@pytest.fixture
def expected(blocks, photo, files):
    with Gallery(blocks) as gallery:
        return [("block-1", pytest.approx(gallery.match(photo(1, 1)).score, abs=0.05))] * len(files)


def answers(records):
    return [(record["identity"], record["score"]) for record in records]


def test_in_python(blocks, files, expected):
    with Gallery(blocks) as gallery:
        assert answers(vars(gallery.match(file)) for file in files) == expected


@pytest.mark.parametrize("command", ["match", "watch --once"])
def test_on_the_command_line(cli, blocks, files, expected, command):
    assert answers(cli(*command.split(), blocks, files[0].parent, "--json").records) == expected


def test_over_http(blocks, files, expected):
    with serving(blocks) as http:
        assert answers(http("POST", "/api/match", file).json for file in files) == expected
