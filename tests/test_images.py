import io
import os
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pillow_heif
import pytest
import simplejpeg
from PIL import Image, ImageOps

from edge_reid.errors import PhotoError
from edge_reid.images import decode_grey, digest, load, load_whole, read, resize, stored_copy

END = b"\xff\xd9"


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd, recwarn):
    yield
    assert capfd.readouterr().err == ""
    assert [str(warning.message) for warning in recwarn] == []


def photo(width=96, height=64, grain=4):
    rng = np.random.default_rng(0)
    shape = (height // grain, width // grain)
    coarse = rng.integers(20, 200, (*shape, 1)) + rng.integers(0, 8, (*shape, 3)) + [0, 20, 40]
    return cv2.resize(coarse.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


def saved(pixels, kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(pixels[..., ::-1]).convert(mode).save(file, kind, **options)
    return file.getvalue()


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def as_grey(pixels):
    return np.dstack([cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)] * 3)


def png(width, height, depth=8, colour_type=0, rows=b"", extra=()):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, *extra, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", mode, {"quality": 95}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"quality": 95, "progressive": True}),
        (
            "MPO",
            "RGB",
            {"quality": 95, "save_all": True, "append_images": [Image.new("L", (9, 9))]},
        ),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P")],
        ("PNG", "P", {"transparency": bytes([128] * 256)}),
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P")],
        *[("TIFF", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "CMYK")],
        ("TIFF", "RGB", {"compression": "tiff_lzw", "tiffinfo": {65000: "a private tag"}}),
        ("TIFF", "RGB", {"big_tiff": True}),
        *[("WEBP", mode, {"lossless": True}) for mode in ("RGB", "RGBA")],
    ],
)
def test_every_format_and_mode_loads_as_bgr(kind, mode, options):
    data = saved(photo(), kind, mode, **options)
    pixels = load(data)
    assert pixels.dtype == np.uint8
    assert pixels.flags.c_contiguous
    assert pixels.flags.writeable
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., 2::-1]
    assert distance(pixels, expected) < 1


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
def test_a_phones_heic_and_avif_load_upright(kind, orientation):
    pillow_heif.register_heif_opener()
    (exif := Image.Exif())[0x0112] = orientation
    data = saved(photo(), kind, quality=95, exif=exif.tobytes())
    assert distance(load(data), np.rot90(photo(), {1: 0, 3: 2, 6: 3}[orientation])) < 4
    with pytest.raises(PhotoError, match="truncated"):
        load(data[:-200])


def test_a_whole_photo_is_not_reduced_and_keeps_its_dark_bits():
    large = photo(1200, 800)
    deep = np.rint(large * (1023 / 255)).astype(np.uint16)
    assert np.array_equal(load_whole(cv2.imencode(".png", deep)[1].tobytes()), large)
    assert distance(load_whole(saved(large, "JPEG", quality=95)), large) < 4


def test_the_content_decides_whatever_the_path(tmp_path):
    path = tmp_path / "Käse 木 1.JPG"
    path.write_bytes(saved(photo(), "PNG"))
    for source in (path, str(path), bytearray(read(path)), memoryview(read(path))):
        assert np.array_equal(load(source), photo())


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bit_files_keep_their_dark_bits(suffix, bits, channels):
    expected = as_grey(photo()) if channels == 1 else photo()
    deep = np.rint(expected * ((2**bits - 1) / 255)).astype(np.uint16)
    deep = np.dstack([deep, np.full(deep.shape[:2], 65535, np.uint16)])[..., :channels].copy()
    assert np.array_equal(load(cv2.imencode(suffix, deep)[1].tobytes()), expected)
    assert np.array_equal(load(deep), expected)
    assert np.array_equal(load(deep.astype(">u2")), expected)


def test_16_bit_grey_with_alpha_keeps_its_dark_bits():
    grey = as_grey(photo())
    deep = np.dstack([np.rint(grey[..., 0] * (1023 / 255)), np.full((64, 96), 65535)]).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for row in deep)
    assert np.array_equal(load(png(96, 64, 16, 4, rows)), grey)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_applies(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    turned = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(photo(), "PNG", exif=exif))))
    pixels = load(
        saved(photo(), kind, exif=exif, quality=95)
        if kind != "TIFF"
        else saved(photo(), kind, exif=exif)
    )
    assert distance(pixels, np.asarray(turned)[..., ::-1]) < 3


def test_damaged_metadata_is_passed_over():
    jpeg = saved(photo(), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\x7f broken")
    assert np.array_equal(load(jpeg), load(saved(photo(), "JPEG")))
    assert load(png(16, 16, rows=bytes(17 * 16), extra=[b"iCCPx\0\0broken"])).shape == (16, 16, 3)


def with_odd_scan_header(jpeg):
    last_coefficient = jpeg.index(b"\xff\xda") + 12
    return jpeg[:last_coefficient] + b"\0" + jpeg[last_coefficient + 1 :]


ODDITIES = {
    "none": lambda jpeg: jpeg,
    "trailing bytes": lambda jpeg: jpeg + b"a video" * 9,
    "padding": lambda jpeg: jpeg[:-2] + bytes(100) + END,
    "stray bytes at the end": lambda jpeg: jpeg[:-2] + b"stray one" + END,
    "stray bytes in the header": lambda jpeg: jpeg[:20] + b"abc" + jpeg[20:],
    "unknown JFIF version": lambda jpeg: jpeg[:11] + b"\2" + jpeg[12:],
    "odd scan header": with_odd_scan_header,
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_harmless_oddities_change_nothing(oddity):
    jpeg = saved(photo(), "JPEG")
    assert np.array_equal(load(ODDITIES[oddity](jpeg)), load(jpeg))


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("ending", [b"", END])
def test_a_cut_jpeg_is_an_error(oddity, progressive, ending):
    jpeg = saved(photo(160, 120), "JPEG", progressive=progressive)
    for share in (0.3, 0.6, 0.95):
        with pytest.raises(PhotoError, match=r"truncated|damaged"):
            load(ODDITIES[oddity](jpeg[: int(len(jpeg) * share)] + ending))


@pytest.mark.parametrize("length", [512, 4096])
def test_a_jpeg_with_blank_sectors_is_an_error(length):
    jpeg = saved(photo(320, 240), "JPEG", quality=90)
    for start in range(1024, len(jpeg) - length - 100, 2048):
        with pytest.raises(PhotoError, match="damaged"):
            load(jpeg[:start] + bytes(length) + jpeg[start + length :])


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_a_flat_photo_is_not_taken_for_blank_sectors(options):
    black = np.zeros((500, 700, 3), np.uint8)
    exif = b"Exif\0\0" + bytes(1000) + saved(photo(), "JPEG")  # padding and a thumbnail
    assert np.array_equal(load(saved(black, "JPEG", exif=exif, **options)), black)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp"])
def test_damage_gives_a_photo_error_or_pixels_and_never_noise_on_stderr(suffix):
    data = cv2.imencode(suffix, photo())[1].ravel()
    for length in (5, 30, len(data) // 2):
        with pytest.raises(PhotoError):
            load(data[:length].tobytes())
    rng = np.random.default_rng(1)
    for reach in [100, len(data)] * 20:
        damaged = data.copy()
        damaged[rng.integers(reach)] ^= 1 << rng.integers(8)
        with suppress(PhotoError):
            assert load(damaged.tobytes()).shape[2] == 3


def test_an_unreadable_file_gives_the_cause_alone(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("BMW parts, and other notes that are no photo")
    (tmp_path / "folder.jpg").mkdir()
    os.mkfifo(tmp_path / "pipe.jpg")
    for name, cause in {
        "empty": "the file is empty",
        "text": "not a JPEG, PNG, BMP, TIFF, WebP, HEIC or AVIF image",
        "folder": "a folder, not a photo",
        "pipe": "not a regular file",
        "missing": "no such file",
    }.items():
        with pytest.raises(PhotoError, match=f"^{cause}$"):
            load(tmp_path / f"{name}.jpg")


def test_limits_are_applied_from_the_header(tmp_path):
    jpeg = bytearray(saved(photo(), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    with (tmp_path / "huge.jpg").open("wb") as sparse:
        sparse.truncate(2_000_000_000)
    for source in (jpeg, png(20_000, 20_000), png(70_000, 16), tmp_path / "huge.jpg"):
        with pytest.raises(PhotoError, match="too large"):
            load(source)
    for source in (saved(photo(15, 64), "JPEG"), png(64, 15), photo(15, 64)):
        with pytest.raises(PhotoError, match="too small"):
            load(source)


def test_arrays_load_in_any_usual_form():
    pixels = photo()
    grey = as_grey(pixels)
    assert np.array_equal(load(grey[..., 0]), grey)
    assert np.array_equal(load(grey[..., :1]), grey)
    assert np.array_equal(load(cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA)), pixels)
    for view in (pixels[::-1, 8:70:2], np.asfortranarray(pixels)):
        assert np.array_equal(load(view), view)
        assert load(view).flags.c_contiguous


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((32, 32, 3), np.float32), "float32"),
        (np.zeros((32, 32), np.int64), "int64"),
        (np.zeros((3, 32, 32), np.uint8), "shape"),
        (np.zeros((1, 32, 32, 3), np.uint8), "shape"),
        (np.zeros(999, np.uint8), "shape"),
        (None, "not NoneType"),
    ],
)
def test_other_arrays_are_refused(source, cause):
    for function in (load, digest):
        with pytest.raises(PhotoError, match=cause):
            function(source)


@pytest.mark.parametrize(
    ("size", "reduced"),
    [((799, 500), (799, 500)), ((800, 500), (400, 250)), ((1814, 1099), (453, 274))],
)
def test_a_large_photo_is_reduced_alike_from_a_file_and_an_array(size, reduced):
    pixels = photo(*size, grain=16)
    small = load(pixels)
    assert small.shape == (*reduced[::-1], 3)
    assert np.array_equal(load(saved(pixels, "BMP")), small)
    assert distance(load(saved(pixels, "JPEG", quality=95)), small) < 1
    assert np.array_equal(load(small), small)


def test_reduction_goes_on_past_what_the_jpeg_decoder_offers():
    grey = np.repeat(np.repeat(photo(400, 256)[..., :1], 16, 0), 16, 1)
    jpeg = simplejpeg.encode_jpeg(grey, 90, "GRAY", "Gray")
    assert distance(load(jpeg), load(grey)) < 1
    assert load(jpeg).shape == (256, 400, 3)


def test_a_plain_jpeg_needs_no_pillow():
    code = "import sys, edge_reid.images as i; i.load(sys.stdin.buffer.read()); print(*sys.modules)"
    jpeg = saved(photo(), "JPEG")
    assert b"PIL" not in subprocess.check_output([sys.executable, "-c", code], input=jpeg).split()


@pytest.mark.parametrize(
    "size", [(384, 128), (242, 145), (479, 287), (480, 100), (37, 288), (1, 1)]
)
def test_shrinking_takes_area_means(size):
    colour = photo(480, 288, grain=1)
    for pixels in (colour, colour[..., 1]):
        exact = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        assert np.abs(resize(pixels, *size) - exact).max() < 2


@pytest.mark.parametrize("size", [(200, 150), (200, 40), (50, 150), (50, 40), (100, 80)])
def test_resizing_keeps_pixel_centres_aligned(size):
    rows, columns = np.mgrid[:80, :100]
    new_rows, new_columns = np.mgrid[: size[1], : size[0]] + 0.5
    expected = new_rows * 80 / size[1] + new_columns * 100 / size[0] - 1
    error = resize((rows + columns).astype(np.uint8), *size) - expected
    assert abs(error.mean()) < 0.55
    assert np.abs(error).max() < 1.3


def test_white_stays_white():
    assert resize(np.full((301, 777), 255, np.uint8), 50, 33).min() == 255


def test_the_digest_follows_the_content(tmp_path):
    pixels, data = photo(), saved(photo(), "JPEG")
    (tmp_path / "a.jpg").write_bytes(data)
    assert digest(tmp_path / "a.jpg") == digest(data) != digest(data + b"\0")
    assert digest(np.asfortranarray(pixels)) == digest(pixels) != digest(pixels.reshape(96, 64, 3))
    assert len(digest(data)) == len(digest(pixels)) == 16


@pytest.mark.parametrize("grain", [1, 3, 40])
def test_the_stored_copy_has_the_best_quality_that_fits(grain):
    pixels = photo(480, 288, grain)
    small = resize(pixels, 408, 245)
    candidates = (simplejpeg.encode_jpeg(small, q, "BGR", "420", False) for q in range(98, 0, -1))
    assert stored_copy(pixels) == next(jpeg for jpeg in candidates if len(jpeg) <= 26_000)


@pytest.mark.parametrize("size", [(96, 64), (632, 632), (300, 1000), (9000, 16)])
def test_the_stored_copy_keeps_the_aspect_and_is_never_enlarged(size):
    height, width = decode_grey(stored_copy(photo(*size))).shape
    assert 0.95 * min(100_000, np.prod(size)) < width * height <= min(100_000, np.prod(size))
    assert width / height == pytest.approx(size[0] / size[1], rel=0.03)


def test_a_stored_copy_decodes_to_its_luma_unless_damaged():
    jpeg = stored_copy(photo())
    assert distance(decode_grey(jpeg), as_grey(photo())[..., 0]) < 1.5
    for damaged in (jpeg[:-200], b""):
        with pytest.raises(PhotoError):
            decode_grey(damaged)
