"""The gallery and the queries that latency is measured with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_reid import images
from edge_reid.data.samples import Sample
from edge_reid.evaluate.profile.latency import Query
from edge_reid.evaluate.protocol import Masks
from edge_reid.evaluate.scratch import ScratchGallery
from edge_reid.features.photo import Photo
from edge_reid.model.codes import Codes
from edge_reid.model.members import LOCAL
from edge_reid.parallel import in_order
from edge_reid.progress import progress

QUERIES = 200
STRANGERS = 5  # one query in so many, which puts the 95th percentile well among them
MIRRORED = 300  # photos that fillers are made of
NOISE_DRAWS = 3  # a filler's bit flips if all of so many random bits are set: one in eight


def spaced(items: Sequence[Sample], most: int) -> list[Sample]:
    return (
        [items[at * len(items) // most] for at in range(most)] if len(items) > most else list(items)
    )


def timed_queries(gallery: ScratchGallery, samples: Sequence[Sample], size: int) -> list[Query]:
    """For a gallery that will be padded to `size`. A small data set's queries are asked again."""
    masks, queries = Masks(gallery.samples), []
    known = [sample for sample in samples if sample.identity in gallery.owner_of]
    chosen = spaced(known or samples, QUERIES)
    for at in range(QUERIES):
        sample = chosen[at % len(chosen)]
        own, ignored = masks.of(sample)
        hidden = ignored | own if (at + at // len(chosen)) % STRANGERS == 0 else ignored
        among = np.pad(gallery.accepted & ~hidden, (0, size - len(hidden)), constant_values=True)
        queries.append(Query(sample.path, among))
    return queries


def pad(gallery: ScratchGallery, size: int) -> None:
    """Add fillers, which cost the search about what other objects would, and match nothing.

    Each is the mirror image of an enrolled photo, with noise in its codes and its points shuffled.
    """
    encoder, rng = gallery.matcher.encoder, np.random.default_rng(0)
    missing = size - gallery.matcher.rows

    def mirrored(sample: Sample) -> tuple[Codes, bytes]:
        photo = Photo(np.ascontiguousarray(images.load(sample.path)[::-1]))
        return encoder.subset([LOCAL]).encode(photo), photo.stored_copy

    pool = list(in_order(mirrored, spaced(gallery.samples, min(MIRRORED, missing))))
    for at in progress(range(missing), "filling the gallery"):
        codes, picture = pool[at % len(pool)]
        noise = rng.integers(0, 2**64, (NOISE_DRAWS, *codes.local.shape), np.uint64)
        filler = replace(
            codes,
            joined=rng.integers(0, 2**64, encoder.bits // 64, np.uint64),
            local=codes.local ^ np.bitwise_and.reduce(noise),
            offsets=rng.permutation(codes.offsets),
        )
        earlier = gallery.matcher.rows - len(pool)
        gallery.add(
            filler, picture if at < len(pool) else earlier, owner=len(gallery.owner_of) + at
        )
