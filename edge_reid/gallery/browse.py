"""A gallery as a person looks through it: by page, by id, and with the evidence for a match."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from edge_reid import images
from edge_reid.features.photo import Photo
from edge_reid.gallery import explain
from edge_reid.gallery.gallery import Gallery, Match
from edge_reid.gallery.mirror import Mirror
from edge_reid.gallery.store import GoneError, Store
from edge_reid.names import clean_name
from edge_reid.search.matcher import Decision

SELECT = """SELECT id, name, (SELECT count(*) FROM photos WHERE identity = identities.number),
    (SELECT id FROM photos WHERE identity = identities.number ORDER BY number LIMIT 1)
    FROM identities"""


@dataclass(frozen=True)
class Identity:
    id: bytes
    name: str  # which another may carry too, if two gates chose it while apart
    photos: int
    cover: bytes | None  # the id of its first photo


@dataclass(frozen=True)
class Comparison:
    """The query against one candidate's best photo."""

    identity: bytes
    photo: bytes
    findings: explain.Findings


@dataclass(frozen=True)
class Examined:
    match: Match
    threshold: float
    query: bytes  # as a small JPEG
    comparisons: tuple[Comparison, ...]  # one for each candidate


class BrowsedGallery(Gallery):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path, create=False)
        # A connection of its own, so that a search through every name never holds up a match.
        self._shelf = Store(path)

    def close(self) -> None:
        self._shelf.close()
        super().close()

    def counts(self) -> tuple[int, int]:
        """Identities and photos."""
        return self._shelf.counts()

    def page(
        self, limit: int, search: str = "", after: tuple[str, bytes] = ("", b"")
    ) -> list[Identity]:
        """In order of name and id, from just past `after`: those whose name holds `search`."""
        # GLOB takes letters beyond ASCII in either case, as [éÉ], which LIKE cannot.
        pattern = "".join(map(_either_case, clean_name(search)))
        return self._select(
            "WHERE name >= ?1 AND name GLOB ?3 AND (name > ?1 OR id > ?2) "
            "ORDER BY name, id LIMIT ?4",
            *after, f"*{pattern}*", limit,
        )  # fmt: skip

    def named(self, name: str) -> list[Identity]:
        """Those with this name, or else this handle."""
        ids = [identity for _, identity in self._shelf.called(clean_name(name))]
        return list(self.find(ids).values())

    def address(self, identity: Identity) -> str:
        """What `enroll` takes for this identity and no other."""
        return self._shelf.address(identity.name, identity.id)

    def find(self, ids: Iterable[bytes]) -> dict[bytes, Identity]:
        """Those of these identities that exist."""
        wanted = set(ids)
        found = self._select(f"WHERE id IN ({','.join('?' * len(wanted))})", *wanted)
        return {identity.id: identity for identity in found}

    def photos_of(self, identity: bytes) -> list[bytes]:
        sql = """SELECT id FROM photos
            WHERE identity = (SELECT number FROM identities WHERE id = ?) ORDER BY number"""
        return [photo for (photo,) in self._shelf.database.rows(sql, identity)]

    def picture(self, photo: bytes) -> bytes | None:
        """The stored JPEG of the photo with this id."""
        with self._shelf.database.snapshot():
            number = self._shelf.database.value("SELECT number FROM photos WHERE id = ?", photo)
            return None if number is None else self._shelf.jpeg(number)

    def examine(self, photo: images.Source, top: int, threshold: float | None = None) -> Examined:
        """Match, and keep the evidence for each candidate."""

        def examined(match: Match, query: Photo, found: Decision, mirror: Mirror) -> Examined:
            comparisons = tuple(
                Comparison(
                    *self._ids(mirror.photos[each.row]),
                    explain.findings(
                        query,
                        images.load(mirror.stored_copy(each.row)),
                        found.evidence.get(each.row),
                    ),
                )
                for each in found.candidates
            )
            default = mirror.matcher.threshold.at(mirror.matcher.photos)
            bar = default if threshold is None else threshold
            return Examined(match, bar, query.stored_copy, comparisons)

        return self._match(photo, top, threshold, examined)

    def _ids(self, photo: int) -> tuple[bytes, bytes]:
        sql = """SELECT identities.id, photos.id FROM photos
            JOIN identities ON identity = identities.number WHERE photos.number = ?"""
        for identity_id, photo_id in self._store.database.rows(sql, photo):
            return identity_id, photo_id
        raise GoneError(f"{self.path} is damaged: a photo or its identity is missing")

    def _select(self, clauses: str, *values: object) -> list[Identity]:
        return [Identity(*row) for row in self._shelf.database.rows(f"{SELECT} {clauses}", *values)]


def _either_case(letter: str) -> str:
    cases = {case for case in (letter, letter.lower(), letter.upper()) if len(case) == 1}
    return f"[{''.join(cases)}]" if len(cases) > 1 or letter in "*?[" else letter
