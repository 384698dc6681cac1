"""Call every kernel once, so that numba's cache holds them before the first real photo."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge_reid.data.simulate import FIRST_UNSEEN, simulate
from edge_reid.features.photo import Photo
from edge_reid.gallery.gallery import Gallery
from edge_reid.model.file import Model
from edge_reid.model.members import GLOBAL_MEMBERS
from edge_reid.search.hamming import CodeTable
from edge_reid.search.sieve import SIFTED_BITS, Sieve

BLOCKS = 3  # the last stays a stranger


def warm_up(model: Model) -> bool:
    """Whether simulated blocks got their names, and a stranger none."""
    with TemporaryDirectory() as scratch:
        simulate("lab", photos := Path(scratch, "photos"), BLOCKS, FIRST_UNSEEN, views=2)
        *known, stranger = sorted(photos.iterdir())
        with Gallery(path := Path(scratch, "warm.db"), model) as gallery:
            for folder in known:
                gallery.enroll(folder.name, folder / "0.jpg")
        with Gallery(path) as gallery:  # again, since an index that is read has other types
            answers = [gallery.match(folder / "1.jpg").identity for folder in (*known, stranger)]
            gallery.explain(known[0] / "1.jpg")
            gallery.remove(known[0].name)
            gallery.any_rotation = True
            gallery.match(stranger / "1.jpg")
        _other_members(Photo(stranger / "0.jpg"))
    return answers == [*(folder.name for folder in known), None]


def _other_members(photo: Photo) -> None:
    """What a model of the user's own may need."""
    for inputs in GLOBAL_MEMBERS.values():
        for feature in inputs.values():
            feature(photo)
    codes = np.zeros((2, SIFTED_BITS // 64), np.uint64)
    for table in (CodeTable(codes.shape[1]), Sieve(codes.shape[1])):
        table.append(codes)
        table.hide([1])
        table.nearest(table.codes(), 1)
        table.distances(codes[0])
