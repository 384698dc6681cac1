"""Identity-disjoint splits."""

import hashlib
from collections.abc import Iterable

from edge_reid.data.samples import Sample
from edge_reid.errors import UsageError


def split_identities(
    samples: Iterable[Sample], share: float, seed: int
) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
    """(kept, held out), with `share` of the identities held out, each sorted by identity and path.

    A share between 0 and 1 leaves neither side empty, except that a lone identity is kept.
    """
    if not 0 <= share <= 1:
        raise UsageError(f"the share to hold out must be from 0 to 1, not {share}")
    ordered = sorted(samples, key=lambda s: (s.identity, s.path.parts, s.camera or ""))
    # A hash, not a shuffle: the same on every version of Python and numpy, and adding identities
    # moves few of the others across.
    identities = sorted(
        {sample.identity for sample in ordered},
        key=lambda identity: hashlib.sha256(f"{seed}/{identity}".encode()).digest(),
    )
    count = round(share * len(identities))
    if 0 < share < 1:
        count = min(max(count, 1), len(identities) - 1)
    held_out = set(identities[:count])
    return (
        tuple(sample for sample in ordered if sample.identity not in held_out),
        tuple(sample for sample in ordered if sample.identity in held_out),
    )
