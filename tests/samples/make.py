"""python -m tests.samples.make FOLDER: a sample of each stored format, from simulated photos.

Make a new folder whenever a format's version rises, and never change an old one.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks import chaos, postgres
from benchmarks.sources import command
from edge_reid import Gallery
from edge_reid.data.simulate import simulate
from edge_reid.gallery import mirror
from edge_reid.gallery.sightings import Sightings

out = Path(sys.argv[1])
with TemporaryDirectory() as scratch, postgres.running(durable=False) as server:
    simulate("lab", others := Path(scratch, "others"), 12, first=100, views=2)
    for photo in others.glob("*/*"):
        Image.open(photo).reduce(3).save(photo, quality=95)
    command("train", others, "--members=brightness", "--out", out / "run")
    for target in ("onnx", "tflite"):
        command("export", out / "run", "--target", target, "--out", out / f"{target}.reid")

    simulate("lab", photos := Path(scratch, "blocks"), 4, views=2)
    mirror.UNSAVED_PHOTOS = 1  # so that a gallery this small has an index
    with Gallery(path := out / "gallery.db") as gallery:
        for name, block in zip(("007", "b", "c", "d"), sorted(photos.iterdir()), strict=True):
            gallery.enroll(name, block / "0.jpg")
        gallery.rename("b", "Kiste für 倉庫")
        gallery.merge("c", "007")
        gallery.remove("d")
    command("watch", path, photos / "0000001", "--once", "--gate=north")
    with Sightings(path) as seen:
        seen.drop_receipts(seen.receipts(os.fsencode(photos / "0000001")))
    chaos.sync(path, server.url(server.new_database()), print)
