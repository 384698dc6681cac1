import shutil

import pytest

from edge_reid import Gallery
from edge_reid.gallery import mirror
from edge_reid.gallery.store import Store
from edge_reid.model.codes import Codes


def traces(sql, name):
    """Pieces of everything that is stored about an identity."""
    photos = f"photos JOIN identities ON identity = identities.number AND name = '{name}'"
    (jpeg,) = sql(f"SELECT jpeg FROM {photos}")
    (blob,) = sql(f"SELECT codes FROM codes JOIN {photos} AND photo = photos.number")
    codes = Codes.from_bytes(blob)
    words = [word.tobytes() for word in (*codes.joined, *codes.local[:, 0])]
    others = b"".join(other for other in sql("SELECT codes FROM codes") if other != blob)
    words = [word for word in words if word not in others]  # two patches may share a code
    return [name.encode(), *words, *(jpeg[at : at + 32] for at in range(1000, len(jpeg) - 32, 999))]


def left_of(pieces, folder):
    held = {file.name: file.read_bytes() for file in folder.iterdir()}
    return {name for name, data in held.items() if any(piece in data for piece in pieces)}


def test_an_index_spares_reading_the_codes(blocks, index, monkeypatch):
    monkeypatch.delattr(Store, "codes")
    with Gallery(blocks) as gallery:
        assert gallery.model


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("spoil", [lambda _: b"", lambda data: data[:-500], flipped])
def test_a_damaged_index_is_made_anew(blocks, index, answers, spoil):
    index.write_bytes(damaged := spoil(index.read_bytes()))
    assert answers(blocks, 0, 3, 9) == ["block-0", "block-3", None]
    assert index.read_bytes() != damaged


def test_deleting_the_index_loses_nothing(blocks, index, photo):
    with Gallery(blocks) as gallery:
        before = gallery.match(photo(2, 1)).candidates
    index.unlink()
    with Gallery(blocks) as gallery:
        assert gallery.match(photo(2, 1)).candidates == before


def test_an_index_that_cannot_be_written_is_no_error(blocks, index, answers):
    index.unlink()
    index.mkdir()
    assert answers(blocks, 0) == ["block-0"]


def test_a_stale_index_is_brought_up_to_date(blocks, index, photo, answers):
    stale = index.read_bytes()
    with Gallery(blocks) as gallery:
        gallery.enroll("new", photo(4))
        gallery.remove("block-3")
        gallery.rename("block-0", "first")
    index.write_bytes(stale)
    assert answers(blocks, 0, 3, 4) == ["first", None, "new"]


def test_the_index_of_a_copy_that_went_its_own_way_is_not_used(blocks, index, photo, answers):
    fork = shutil.copy(blocks, blocks.with_name("fork.db"))
    for path, block in ((blocks, 4), (fork, 5)):
        with Gallery(path) as gallery:
            gallery.enroll(f"block-{block}", photo(block))
    shutil.copy(f"{fork}.index", index)
    assert answers(blocks, 4, 5) == ["block-4", None]


def test_an_index_newer_than_a_restored_backup_is_not_used(blocks, index, photo, answers):
    backup = blocks.read_bytes()
    with Gallery(blocks) as gallery:
        gallery.remove("block-0")
    blocks.write_bytes(backup)
    assert answers(blocks, 0) == ["block-0"]


def test_removing_erases_every_trace_at_once(gallery, index, sql, photo):
    pieces = traces(sql, "block-1")
    assert left_of(pieces, index.parent) == {"blocks.db", "blocks.db.index"}
    gallery.remove("block-1")
    assert left_of(pieces, index.parent) == set()
    assert [gallery.match(photo(n, 1)).identity for n in (1, 2)] == [None, "block-2"]


def test_a_gallery_that_closes_later_does_not_write_removed_codes_back(blocks, index, sql, photo):
    pieces = traces(sql, "block-1")
    with Gallery(blocks) as earlier, Gallery(blocks) as other:
        earlier.enroll("new", photo(4))
        other.remove("block-1")
        other.close()
    assert left_of(pieces, index.parent) == set()


def test_the_index_follows_the_file_and_not_a_link_or_the_working_folder(
    blocks, photo, monkeypatch
):
    monkeypatch.setattr(mirror, "UNSAVED_PHOTOS", 1)
    monkeypatch.chdir(blocks.parent)
    blocks.with_name("link.db").symlink_to(blocks)
    with Gallery("link.db") as gallery:
        (elsewhere := blocks.with_name("elsewhere")).mkdir()
        monkeypatch.chdir(elsewhere)
        gallery.enroll("new", photo(4))
    assert list(blocks.parent.rglob("*.index")) == [blocks.with_name("blocks.db.index")]
