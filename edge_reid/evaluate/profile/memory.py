"""The peak memory of a process that matches with one member. It runs this file."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_reid.gallery.gallery import Gallery
from edge_reid.model.file import Model

STATUS = Path("/proc/self/status")  # getrusage would count the parent's peak too
PHOTOS = 4  # the first is enrolled


def peak_bytes(model: Model, member: str, photos: Sequence[Path]) -> int | None:
    """None where it cannot be measured, which is anywhere but on Linux."""
    if not STATUS.exists():
        return None
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "one.db")
        with Gallery(path, Model(model.cut_down([member]), model.origin)) as gallery:
            list(gallery.enroll_many([("one", photos[0])]))
        command = [sys.executable, "-m", __name__, path, *photos[:PHOTOS]]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    return None if done.returncode else int(done.stdout)


def _match(path: str, *photos: str) -> None:
    with Gallery(path, create=False) as gallery:
        for photo in photos:
            gallery.match(photo)
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", STATUS.read_text())
    print(1024 * int(kibibytes))


if __name__ == "__main__":
    _match(*sys.argv[1:])
