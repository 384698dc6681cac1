"""A gallery's photos and names as plain files, which `enroll` reads back."""

from collections.abc import Callable, Iterator
from pathlib import Path

from edge_reid.data.spreadsheet import ENCODING, write_table
from edge_reid.data.table import REQUIRED
from edge_reid.errors import GalleryError
from edge_reid.files import staged_folder
from edge_reid.gallery.store import Store, handle
from edge_reid.progress import progress

TABLE = "photos.csv"
PER_FOLDER = 1000  # identities; a memory stick's folder holds some 20,000 files


def unpack(store: Store, folder: Path, damaged: Callable[[Exception], None]) -> int:
    """Write every photo that can be read, and return their number. It needs no model."""

    def saved() -> Iterator[tuple[str, str]]:
        sql = "SELECT id, name FROM identities WHERE number = ?"
        for photo, identity in progress(store.owners(), "writing"):
            try:
                jpeg = store.jpeg(photo)
                store.name(identity)  # raises if it is missing
            except GalleryError as error:
                damaged(error)
                continue
            ((identity_id, name),) = store.database.rows(sql, identity)
            image = f"{identity // PER_FOLDER:04d}/{identity:07d}-{photo}.jpg"
            (draft / image).parent.mkdir(exist_ok=True)
            (draft / image).write_bytes(jpeg)
            # Under their bare name, two objects would be enrolled as one.
            yield image, handle(name, identity_id) if len(store.called(name)) > 1 else name

    with staged_folder(folder) as draft, store.database.snapshot():
        rows = list(saved())
        with (draft / TABLE).open("w", encoding=ENCODING, newline="") as file:
            write_table(file, REQUIRED, rows)
    return len(rows)
