import pytest

from edge_reid.data.layouts import read_dataset
from edge_reid.errors import DatasetError

MARKET = (
    "bounding_box_train/0002_c1s1_000451_03.jpg",
    "bounding_box_train/Thumbs.db",
    "query/0001_c2s1_001051_00.jpg.jpg",
    "bounding_box_test/-1_c1s1_000401_03.jpg",
    "bounding_box_test/0000_c6s1_000151_01.jpg",
    "bounding_box_test/0001_c1s1_001051_03.jpg",
    "gt_bbox/0001_c1s1_001051_00.jpg",
)
CUHK = tuple(
    f"{kind}/{name}"
    for kind in ("detected", "labeled")
    for name in (
        "bounding_box_train/0002_c1_1.png",
        "query/0001_c2_7.png",
        "bounding_box_test/0001_c1_1.png",
    )
)
VERI = (
    "image_train/0002_c001_00016450_0.jpg",
    "image_query/0001_c002_00030600_0.jpg",
    "image_test/0001_c001_00030615_1.jpg",
)


def unpack(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"photo")
    return root


def labels(dataset):
    parts = (dataset.train, dataset.query, dataset.gallery)
    return [[(sample.identity, sample.camera) for sample in part] for part in parts]


def msmt(root, train="train", test="test", end="\n"):
    lists = {
        "train": (train, "0000/0000_000_01_0303morning_0015_0.jpg"),
        "val": (train, "0000/0000_001_02_0303morning_0019_0.jpg"),
        "query": (test, "0000/0000_000_14_0303noon_0015_0_ex.jpg"),
        "gallery": (test, "0000/0000_003_05_0303noon_0020_1.jpg"),
    }
    for name, (folder, photo) in lists.items():
        unpack(root, [f"{folder}/{photo}"])
        (root / f"list_{name}.txt").write_bytes(f"{photo} 0{end}".encode())
    return root


def test_market_loses_its_junk_and_keeps_its_distractors(tmp_path):
    dataset = read_dataset(unpack(tmp_path, MARKET))
    assert labels(dataset) == [[("0002", "1")], [("0001", "2")], [("0000", "6"), ("0001", "1")]]
    assert not dataset.rigid


@pytest.mark.parametrize(("names", "folder"), [(CUHK, "labeled"), (VERI, ".")])
def test_cuhk03_and_veri_are_read_with_their_cameras(tmp_path, names, folder):
    dataset = read_dataset(unpack(tmp_path, names) / folder)
    assert labels(dataset) == [[("0002", "1")], [("0001", "2")], [("0001", "1")]]


@pytest.mark.parametrize(
    "form", [(), ("mask_train_v2", "mask_test_v2"), ("train", "test", " \r\n\r\n")]
)
def test_msmt17_keeps_person_0_apart_in_its_halves_and_leaves_out_val(tmp_path, form):
    dataset = read_dataset(msmt(tmp_path, *form))
    assert labels(dataset) == [[("train-0", "1")], [("0", "14")], [("0", "5")]]
    assert all(part[0].path.is_file() for part in (dataset.train, dataset.query, dataset.gallery))


@pytest.mark.parametrize(
    ("names", "folder", "message"),
    [
        (CUHK, ".", "give .*detected or .*labeled"),
        (MARKET, "bounding_box_train", "one part of a data set: give"),
        (MARKET[:3], ".", "Market-1501.*has no bounding_box_test: unpack it again"),
        ((*VERI, "image_test/holiday.jpg"), ".", "holiday.jpg does not fit the names of VeRi"),
        (("list_train.txt", "train/a.jpg"), ".", "line 1 of .*list_train.txt"),
    ],
)
def test_a_wrong_folder_or_a_broken_download_says_what_to_do(tmp_path, names, folder, message):
    with pytest.raises(DatasetError, match=message):
        read_dataset(unpack(tmp_path, names) / folder)
