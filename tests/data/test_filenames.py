import pytest

from edge_reid.data.layouts import read_dataset
from edge_reid.data.photos import named_photos
from edge_reid.errors import DatasetError, UsageError

FIRST, SECOND = "1001000000000002948", "1001000000000002949"  # one number, as floats


@pytest.fixture
def make(tmp_path):
    def files(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return files


def labels(samples):
    return [(sample.identity, sample.camera) for sample in samples]


def test_pallet_block_502_has_a_folder_for_each_camera_not_each_block(make):
    root = make(
        "camera-0-light-off/cropped_007_C.bmp",
        "camera-0-light-off/cropped_10_RL.jpg",
        "camera-1-light-on/cropped_0_left_far.jpeg",
        "camera-1-light-on/cropped_7_RR.JPG",
    )
    expected = [("7", "0"), ("10", "0"), ("0", "1"), ("7", "1")]
    assert labels(read_dataset(root).unsplit) == labels(named_photos([root])) == expected


def test_a_lone_camera_is_no_camera(make, monkeypatch):
    root = make("camera-1-light-on/cropped_1_C.bmp", "camera-1-light-on/cropped_1_RL.bmp")
    monkeypatch.chdir(root / "camera-1-light-on")
    assert labels(read_dataset(".").unsplit) == [("1", None), ("1", None)]


def test_such_names_in_a_users_own_folders_do_not_merge_objects(make):
    root = make("oak/cropped_1_left.jpg", "pine/cropped_1_left.jpg")
    assert labels(read_dataset(root).unsplit) == [("oak", None), ("pine", None)]


def test_pallet_block_32965_lies_at_any_depth(make):
    root = make(f"a/b/all__pf_{FIRST}_cam_1_1009.jpg", f"pf_{SECOND}_cam_2_7_x.jpg", "metadata.csv")
    assert labels(read_dataset(root).unsplit) == [(FIRST, "1"), (SECOND, "2")]


def test_blocks_sorted_into_folders_keep_the_folders_names(make):
    root = make(f"oak/pf_{FIRST}_cam_1_1.jpg", f"pine/pf_{SECOND}_cam_2_1.jpg")
    assert labels(read_dataset(root).unsplit) == [("oak", "1"), ("pine", "2")]


def test_a_photo_that_breaks_the_layout_is_named(make):
    root = make(f"pf_{FIRST}_cam_1_1.jpg", f"pf_{FIRST}_cam_2_1.jpg", "preview.jpg")
    with pytest.raises(DatasetError, match=r"preview\.jpg does not fit the pallet-block-32965"):
        read_dataset(root)


def test_a_pattern_reads_identity_and_camera_from_the_path_in_each_split(make):
    root = make("query/75/plate_007.png", "gallery/90/plate_007.png", "gallery/90/plate_7.png")
    dataset = read_dataset(root, pattern := r"^(?P<camera>\d+)/plate_(?P<identity>\d+)")
    assert labels(dataset.query) == [("007", "75")]
    assert labels(dataset.gallery) == [("007", "90"), ("7", "90")]
    assert named_photos([root / "gallery"], pattern=pattern) == list(dataset.gallery)


@pytest.mark.parametrize(
    ("pattern", "kind", "message"),
    [
        ("(?P<identity>", UsageError, "not a regular expression"),
        (r"(\d+)", UsageError, "group named identity"),
        (r"(?P<identity>\d)_(?P<cam>.)", UsageError, "one named camera"),
        (r"(?P<identity>\d)_a", DatasetError, r"2_b\.png does not fit --pattern"),
        (r"(?P<identity>x?)", DatasetError, "is empty"),
    ],
)
def test_a_pattern_that_cannot_name_every_photo_is_refused(make, pattern, kind, message):
    with pytest.raises(kind, match=message):
        read_dataset(make("1_a.png", "2_b.png"), pattern)


def test_a_pattern_goes_with_no_other_source_of_names(make):
    root, pattern = make("1.png"), r"(?P<identity>\d)"
    (table := root / "list.csv").write_text("image,identity\n1.png,a\n")
    for call in (
        lambda: read_dataset(table, pattern),
        lambda: named_photos([table], pattern=pattern),
        lambda: named_photos([root], "a", pattern=pattern),
    ):
        with pytest.raises(UsageError, match="leave out"):
            call()
