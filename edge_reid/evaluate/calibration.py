"""Fit the threshold for "unknown" on identities that no net was trained on."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from edge_reid.data.samples import Sample
from edge_reid.evaluate.scratch import ScratchGallery
from edge_reid.features.photo import Photo
from edge_reid.model.encoder import Encoder
from edge_reid.model.threshold import SMALLEST_GALLERY, Threshold
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.search.matcher import Matcher

ENOUGH_IDENTITIES = 40  # with fewer, the threshold is stricter, and users are told

STRANGERS_NAMED = 5e-4  # the aim: half of the 0.1% that is promised
BELL = NormalDist()
TAIL = 0.02  # the highest of strangers' scores, which show look-alikes that the spread would hide
RAREST = 1e-4  # the same for a `cnn`: people in like clothes are few, and lie far beyond the bell
HEAVY_TAIL = 5  # a wide spread means few independent features, and tails like Student's t
DOUBT = 3  # a spread measured on n identities is widened by this / (n - 1)
FIT_NOISE = DOUBT / 10  # likewise, as a share of the threshold: little of what DOUBT adds
GLOBAL_RIVAL = 0.9  # global scores are crowded, and a runner-up is usually not far behind

# Held-out objects cannot show what a new mark will do, so `local` never goes below the score that
# holds against the simulated look-alikes.
LOCAL_FLOOR = 0.3
LOCAL_MARGIN = 0.1  # above the best stranger; and the most that scarce data adds
LOCAL_CEILING = 0.7  # a stranger above this is a twin, or an object under two names
LOCAL_RIVAL = 0.6
LOCAL_STRANGERS = 400  # photos, at most; each takes a full search


def calibrate(encoder: Encoder, samples: Sequence[Sample]) -> Threshold:
    """`samples` must show at least two identities."""
    with ScratchGallery(encoder, Threshold(LOCAL_FLOOR, 0, LOCAL_RIVAL)) as gallery:
        gallery.fill(samples, screen=False)
        return _of_local(gallery) if encoder.has_local else global_threshold(gallery.matcher)


def refit(encoder: Encoder, samples: Sequence[Sample], known: Threshold) -> Threshold:
    """The threshold of a copy, in another precision, of the encoder whose threshold is `known`.

    A change within the noise of the fit is not followed: it would gain or lose matches by chance.
    """
    fitted = calibrate(encoder, samples)
    noise = FIT_NOISE / (len({sample.identity for sample in samples}) - 1)
    return known if math.isclose(fitted.base, known.base, rel_tol=noise) else fitted


def _of_local(gallery: ScratchGallery) -> Threshold:
    matcher = gallery.matcher

    def best_stranger(row: int) -> float:
        others = matcher.owners != matcher.owners[row]
        found = matcher.match(Photo(gallery.samples[row].path), among=others, pad=False)
        return found.candidates[0].score if found.candidates else 0.0

    rows = range(0, matcher.rows, math.ceil(matcher.rows / LOCAL_STRANGERS))
    highest = max(progress(in_order(best_stranger, rows), "calibrating", len(rows)))
    scarcity = max(1 - len(gallery.owner_of) / ENOUGH_IDENTITIES, 0)
    base = max(LOCAL_FLOOR, highest + LOCAL_MARGIN) + LOCAL_MARGIN * scarcity
    return Threshold(round(min(base, LOCAL_CEILING), 4), growth=0, rival=LOCAL_RIVAL)


def global_threshold(matcher: Matcher) -> Threshold:
    """Strangers' scores are correlations, whose arctanh has a bell shape that can be extended."""
    table, bits = matcher.table, matcher.encoder.bits
    assert table is not None
    counts = np.zeros(bits + 1)
    for code, owner in zip(table.codes(), matcher.owners, strict=True):
        strangers = table.distances(code)[matcher.owners != owner]
        counts += np.bincount(np.rint(strangers).astype(np.int64), minlength=bits + 1)
    share = counts / counts.sum()
    scores = np.arctanh(np.linspace(1, -1, bits + 1).clip(-0.999, 0.999))  # by distance
    mean = max(float(share @ scores), 0)

    def implied_by(tail: float) -> float:
        in_tail = np.diff(np.minimum(share.cumsum(), tail), prepend=0)
        return float(in_tail @ (scores - mean)) / BELL.pdf(BELL.inv_cdf(tail))

    spread = max(
        math.sqrt(share @ (scores - mean) ** 2),
        implied_by(TAIL),
        bits**-0.5,  # at least that of coin tosses
    )
    spread *= 1 + HEAVY_TAIL * spread**2
    spread *= 1 + DOUBT / (len(np.unique(matcher.owners)) - 1)
    if matcher.encoder.has_heads:
        spread = max(spread, implied_by(RAREST))
    base, tenfold = (
        math.tanh(mean - spread * BELL.inv_cdf(STRANGERS_NAMED / photos))
        for photos in (SMALLEST_GALLERY, 10 * SMALLEST_GALLERY)
    )
    return Threshold(round(base, 4), round((tenfold**2 - base**2) / math.log(10), 6), GLOBAL_RIVAL)


def scarcity_note(samples: Sequence[Sample]) -> str | None:
    identities = len({sample.identity for sample in samples})
    if identities >= ENOUGH_IDENTITIES:
        return None
    return (
        f"Only {identities} identities are held out, too few to calibrate the threshold well, so "
        f"it is set stricter and more objects will be unknown. {ENOUGH_IDENTITIES} would do."
    )
