"""A gallery's photos and names as plain files, which `enroll` reads back."""

from collections.abc import Callable
from pathlib import Path

from edge_reid.data.spreadsheet import ENCODING, write_table
from edge_reid.data.table import REQUIRED
from edge_reid.errors import GalleryError
from edge_reid.files import staged_folder
from edge_reid.gallery.store import Store
from edge_reid.progress import progress

TABLE = "photos.csv"
PER_FOLDER = 1000  # identities; a memory stick's folder holds some 20,000 files


def unpack(store: Store, folder: Path, damaged: Callable[[Exception], None]) -> int:
    """Write every photo that can be read, and return their number. It needs no model."""
    rows = []
    with staged_folder(folder) as draft, store.database.snapshot():
        for photo, identity in progress(store.owners(), "writing"):
            try:
                jpeg, name = store.jpeg(photo), store.name(identity)
            except GalleryError as error:
                damaged(error)
                continue
            image = f"{identity // PER_FOLDER:04d}/{identity:07d}-{photo}.jpg"
            (draft / image).parent.mkdir(exist_ok=True)
            (draft / image).write_bytes(jpeg)
            # Under their bare name, two objects would be enrolled as one.
            rows.append((image, store.address(name, dict(store.called(name))[identity])))
        with (draft / TABLE).open("w", encoding=ENCODING, newline="") as file:
            write_table(file, REQUIRED, rows)
    return len(rows)
