"""The gallery as the server holds it. Each function is a step of `Server.writing` or `reading`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from edge_reid.fleet.parcels import BATCH, Parcel, Picture, SyncError
from edge_reid.fleet.schema import SHELVES
from edge_reid.fleet.server import Server, as_uuid, as_uuids
from edge_reid.gallery.labels import Label, Labels, join, last_heir, mentioned, with_heirs
from edge_reid.gallery.sightings import Sighting


@dataclass(frozen=True)
class Receipt:
    """What the server made of a parcel."""

    stored: int  # photos
    refused: set[str]  # names in the parcel whose identities are removed
    erased: list[tuple[str, bytes]]  # the name and id of each photo that its removals erased


def labels(server: Server, identities: Iterable[bytes]) -> Labels:
    sql = """SELECT id, name, revision, merged_into FROM edge_reid.identities
        WHERE id = ANY(%s::uuid[])"""
    return with_heirs(identities, lambda ids: (Label(*r) for r in server.rows(sql, as_uuids(ids))))


def changes_after(server: Server, after: int, head: int) -> Parcel:
    """About a batch of what has changed."""
    sql = "(SELECT change FROM edge_reid.{} WHERE change > %s ORDER BY change OFFSET %s LIMIT 1)"
    ends = f"SELECT least({sql.format('photos')}, {sql.format('identities')})"
    last = server.value(ends, after, BATCH - 1, after, BATCH - 1) or head

    def changed(columns: str, table: str) -> Sequence[tuple[bytes, ...]]:
        where = "WHERE change > %s AND change <= %s ORDER BY change"
        return server.rows(f"SELECT {columns} FROM edge_reid.{table} {where}", after, last)

    photos = {photo: identity for photo, identity in changed("id, identity", "photos")}  # noqa: C416
    identities = [row[0] for row in changed("id", "identities")]
    twins = [(first, second) for first, second in changed("first, second", "twins")]
    return Parcel(last, labels(server, [*identities, *photos.values()]), photos, twins)


def pictures(server: Server, photos: Sequence[bytes]) -> list[Picture]:
    if not photos:
        return []
    # The lateral join looks on one shelf for each photo, where a plain one may read them all.
    sql = """SELECT picture.* FROM edge_reid.photos, LATERAL (
            SELECT crc, id, digest, space, jpeg, codes FROM edge_reid.pictures
            WHERE id = photos.id AND shelf = photos.shelf LIMIT 1) AS picture
        WHERE photos.id = ANY(%s::uuid[])"""
    read = ((crc, Picture(*fields)) for crc, *fields in server.rows(sql, as_uuids(photos)))
    intact = {picture.id: picture for crc, picture in read if picture.crc == crc}
    if damaged := [photo for photo in photos if photo not in intact]:
        raise SyncError(
            f"the photo {as_uuid(damaged[0])} is missing or damaged on the server: "
            "docs/sync.md says how to mend it"
        )
    return [intact[photo] for photo in photos]


def store(
    server: Server, change: int, parcel: Parcel, picture_of: Callable[[bytes], Picture | None]
) -> Receipt:
    held = labels(server, mentioned(parcel.labels.values()))
    joined = join(held, parcel.labels.values())
    erased = _relabel(server, change, held, joined)

    present = _present(server, parcel.photos)
    owners = {photo: last_heir(joined, identity) for photo, identity in parcel.photos.items()}
    wanted = [p for p, owner in owners.items() if p not in present and not joined[owner].removed]
    new = [(picture, owners[picture.id]) for picture in map(picture_of, wanted) if picture]
    if new:
        _shelve(server, change, new)
    for pair in parcel.twins:
        sql = "INSERT INTO edge_reid.twins VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        server.rows(sql, *as_uuids(pair), change)

    refused = {
        label.name
        for label in parcel.labels.values()
        if label.name and joined[last_heir(joined, label.id)].removed
    }
    return Receipt(len(new), refused, erased)


def store_sightings(server: Server, change: int, sightings: Sequence[Sighting]) -> None:
    """Those of a removed identity are dropped, and those of a merged one go to its heir."""
    known = labels(server, {each.identity for each in sightings if each.identity})
    rows = []
    for each in sightings:
        identity = each.identity and last_heir(known, each.identity)
        if not (identity in known and known[identity].removed):
            place = (as_uuid(each.id), each.time, each.gate, each.status)
            rows.append((*place, as_uuid(identity), each.name, each.score, each.revision, change))
    server.connection.cursor().executemany(
        """INSERT INTO edge_reid.sightings VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)
        ON CONFLICT (id) DO UPDATE SET (status, identity, name, revision, change) = (
            excluded.status, excluded.identity, excluded.name, excluded.revision, excluded.change)
        WHERE excluded.revision > sightings.revision""",
        rows,
    )


def _present(server: Server, photos: Iterable[bytes]) -> set[bytes]:
    """Of these, the ones that the server holds whole. It forgets the rest, to be sent them again.

    pg_dump takes its snapshot just before its locks, and saves a shelf rewritten in between empty.
    """
    sql = "SELECT id FROM edge_reid.photos WHERE id = ANY(%s::uuid[])"
    listed = {photo for (photo,) in server.rows(sql, as_uuids(photos))}
    if listed:
        sql = """DELETE FROM edge_reid.photos WHERE id = ANY(%s::uuid[]) AND (
            SELECT 1 FROM edge_reid.pictures WHERE id = photos.id AND shelf = photos.shelf
            ) IS NULL RETURNING id"""
        listed -= {photo for (photo,) in server.rows(sql, as_uuids(listed))}
    return listed


def _relabel(server: Server, change: int, held: Labels, joined: Labels) -> list[tuple[str, bytes]]:
    changed = [label for label in joined.values() if label != held.get(label.id)]
    server.connection.cursor().executemany(
        """INSERT INTO edge_reid.identities VALUES (%s, %s, %s, %s, %s)
        ON CONFLICT (id) DO UPDATE SET (name, revision, merged_into, change) = (
            excluded.name, excluded.revision, excluded.merged_into, excluded.change)""",
        [(as_uuid(c.id), c.name, c.revision, as_uuid(c.heir), change) for c in changed],
    )
    erased, shelves = [], set()
    for label in changed:
        identity, heir = as_uuid(label.id), joined.get(last_heir(joined, label.id))
        if heir is not None and heir.removed:
            server.rows("DELETE FROM edge_reid.sightings WHERE identity = %s", identity)
            sql = "DELETE FROM edge_reid.photos WHERE identity = %s RETURNING id, shelf"
            for photo, shelf in server.rows(sql, identity):
                erased.append((held[label.id].name or "", photo))
                shelves.add(shelf)
        elif label.heir:
            sql = "UPDATE edge_reid.photos SET identity = %s WHERE identity = %s"
            server.rows(sql, as_uuid(label.heir), identity)
            sql = "UPDATE edge_reid.sightings SET identity = %s, change = %s WHERE identity = %s"
            server.rows(sql, as_uuid(label.heir), change, identity)
    for shelf in shelves:
        server.rows("SELECT edge_reid.erase(%s::smallint)", shelf)
    return erased


def _shelve(server: Server, change: int, new: Sequence[tuple[Picture, bytes]]) -> None:
    """An identity's pictures share a shelf, so that erasing them rewrites only that."""
    cursor = server.connection.cursor()
    with cursor.copy("COPY edge_reid.photos FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["uuid", "uuid", "int2", "int8"])
        for picture, owner in new:
            copy.write_row((as_uuid(picture.id), as_uuid(owner), owner[-1] % SHELVES, change))
    with cursor.copy("COPY edge_reid.pictures FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["uuid", "int2", "bytea", "text", "int8", "bytea", "bytea"])
        for each, owner in new:
            key = (as_uuid(each.id), owner[-1] % SHELVES)
            copy.write_row((*key, each.digest, each.space, each.crc, each.jpeg, each.codes))
