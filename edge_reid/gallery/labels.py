"""What is known of each identity, in a form that copies of a gallery can join in any order.

Joining is commutative, associative and idempotent, and reads no clock. So every copy that has met
the same labels holds the same identities, however often and however late it met them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Label:
    """An identity has a name, or is merged into an heir, or with neither is removed."""

    id: bytes
    name: str | None = None
    revision: int = 0  # of the name: one more than that of any name which its giver knew
    heir: bytes | None = None  # always smaller than `id`, so heirs form no circle

    @property
    def removed(self) -> bool:
        return self.name is None and self.heir is None


Labels = dict[bytes, Label]


def with_heirs(ids: Iterable[bytes], read: Callable[[list[bytes]], Iterable[Label]]) -> Labels:
    """The labels of these identities, and of all that they are merged into."""
    found: Labels = {}
    wanted = set(ids)
    while wanted:
        labels = list(read(sorted(wanted)))
        found.update((label.id, label) for label in labels)
        wanted = {label.heir for label in labels if label.heir} - found.keys()
    return found


def mentioned(labels: Iterable[Label]) -> set[bytes]:
    return {each for label in labels for each in (label.id, label.heir) if each}


def last_heir(labels: Mapping[bytes, Label], identity: bytes) -> bytes:
    while identity in labels and (heir := labels[identity].heir):
        identity = heir
    return identity


def join(held: Mapping[bytes, Label], offered: Iterable[Label]) -> Labels:
    """Merged identities are one, under their smallest id. Removing any of them removes it.

    Of its names the latest revision wins, and between equals the one that sorts last.
    """
    labels = [*held.values(), *offered]
    merged: Labels = {}
    for label in labels:
        if label.heir:
            first, second = sorted(last_heir(merged, each) for each in (label.id, label.heir))
            if first != second:
                merged[second] = Label(second, heir=first)
    joined = {each: Label(each, heir=last_heir(merged, each)) for each in merged}
    unmerged = (label for label in labels if not label.heir)
    for label in sorted(unmerged, key=lambda each: (each.removed, each.revision, each.name or "")):
        heir = last_heir(merged, label.id)
        joined[heir] = Label(heir, label.name, label.revision)
    return joined
