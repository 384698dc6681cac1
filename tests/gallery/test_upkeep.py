import pytest

from edge_reid import Gallery, GalleryError
from edge_reid.gallery import upkeep
from edge_reid.model.file import load_model


class PowerCutError(Exception):
    pass


@pytest.fixture
def interrupt(monkeypatch):
    """Make the next rebuild run `action` after it has committed two photos."""
    batches = upkeep.batches

    def arrange(action):
        def interrupted(results, _):
            monkeypatch.setattr(upkeep, "batches", batches)
            for count, batch in enumerate(batches(results, 1)):
                if count == 2:
                    action()
                yield batch

        monkeypatch.setattr(upkeep, "batches", interrupted)

    return arrange


def test_a_rebuild_moves_between_runtimes_and_members(gallery, photo, global_model, sql):
    for model in ("builtin-tflite", global_model, "builtin"):
        gallery.rebuild(model)
        assert gallery.model.blob == load_model(model).blob
        assert [gallery.match(photo(n)).identity for n in (0, 3, 9)] == ["block-0", "block-3", None]
        assert gallery.check() == []
    assert gallery.match(photo(2, 1)).identity == "block-2"
    assert sql("SELECT count(*) FROM models UNION ALL SELECT count(*) FROM codes") == [1, 4]


def test_an_interrupted_rebuild_keeps_the_old_model_and_resumes(gallery, photo, interrupt):
    def power_cut():
        raise PowerCutError

    interrupt(power_cut)
    with pytest.raises(PowerCutError):
        gallery.rebuild("builtin-tflite")
    assert gallery.model.manifest.target == "onnx"
    assert gallery.check() == []
    gallery.enroll("new", photo(4))

    model, encoded = load_model("builtin-tflite"), []
    encode = model.encoder.encode
    model.encoder.encode = lambda stored: encoded.append(stored) or encode(stored)
    gallery.rebuild(model)
    assert len(encoded) == 3
    assert gallery.model.manifest.target == "tflite"
    assert [gallery.match(photo(n, 1)).identity for n in (0, 4)] == ["block-0", "new"]


def test_others_enrol_remove_and_match_during_a_rebuild(gallery, blocks, photo, interrupt, index):
    with Gallery(blocks) as other:

        def meanwhile():
            other.enroll("new", photo(4))
            other.remove("block-3")
            assert other.match(photo(0, 1)).identity == "block-0"

        interrupt(meanwhile)
        gallery.rebuild("builtin-tflite")
        assert [other.match(photo(n, 1)).identity for n in (0, 3, 4)] == ["block-0", None, "new"]
        assert other.model.manifest.target == "tflite"
    assert gallery.check() == []


def test_photos_on_their_way_in_are_encoded_for_the_new_model(gallery, photo, global_model):
    def photos():
        yield "new", photo(4)
        gallery.rebuild(global_model)

    assert all(result.added for result in gallery.enroll_many(photos(), threads=1))
    assert gallery.match(photo(4)).identity == "new"


def test_of_two_rebuilds_the_later_says_that_it_lost(gallery, blocks, interrupt, global_model):
    with Gallery(blocks) as other:
        interrupt(lambda: other.rebuild(global_model))
        with pytest.raises(GalleryError, match="another rebuild"):
            gallery.rebuild("builtin-tflite")
    assert gallery.check() == []


def test_check_finds_one_flipped_bit_in_a_photo_and_removal_mends_it(blocks, sql):
    (jpeg,) = sql("SELECT jpeg FROM photos WHERE number = 2")
    data = bytearray(blocks.read_bytes())
    data[data.index(jpeg[-64:])] ^= 1
    blocks.write_bytes(data)
    with Gallery(blocks) as gallery:
        (problem,) = gallery.check()
        assert "picture of 'block-1'" in problem
        gallery.remove("block-1")
        assert gallery.check() == []


@pytest.mark.parametrize(
    ("damage", "report"),
    [
        ("UPDATE codes SET codes = zeroblob(length(codes)) WHERE photo = 2", "codes of 'block-1'"),
        ("DELETE FROM codes WHERE photo = 2", "codes of 'block-1'"),
        ("UPDATE models SET file = substr(file, 1, 9999)", "the model in"),
    ],
)
def test_damage_to_what_is_derived_is_found_and_a_rebuild_mends_it(
    gallery, sql, photo, damage, report
):
    sql(damage)
    (problem,) = gallery.check()
    assert report in problem
    gallery.rebuild("builtin")
    assert gallery.check() == []
    assert gallery.match(photo(1, 1)).identity == "block-1"


@pytest.mark.parametrize("table", ["identities", "photos"])
def test_check_finds_missing_records(gallery, sql, table):
    sql(f"DELETE FROM {table} WHERE number = 2")
    assert gallery.check()
