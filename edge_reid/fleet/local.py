"""The gallery's side of a sync: its changes as parcels, and the server's parcels applied."""

from collections.abc import Iterable, Sequence

from edge_reid.fleet.parcels import BATCH, Parcel, Picture
from edge_reid.fleet.state import State
from edge_reid.gallery import conflicts
from edge_reid.gallery.labels import last_heir
from edge_reid.gallery.ledger import RECEIVED
from edge_reid.gallery.store import Store
from edge_reid.names import checked_name

SHARED = ("enroll", "rename", "merge", "remove", "twins")  # the kinds of change that travel
ID_BYTES = 16  # the subject of "twins" is two ids


def _slots(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


_UNSENT = f"""FROM changes WHERE number > ? AND (kind IN ({_slots(SHARED)})
    OR number <= ? AND kind LIKE '{RECEIVED}%')"""


def count_unsent(store: Store, state: State) -> int:
    """Of the changes made in this gallery."""
    return int(store.database.value(f"SELECT count(*) {_UNSENT}", state.pushed, *SHARED, 0))


def next_parcel(store: Store, state: State) -> Parcel:
    database = store.database
    with database.snapshot():
        sql = f"SELECT number, kind, subject {_UNSENT} ORDER BY number LIMIT ?"
        changes = database.rows(sql, state.pushed, *SHARED, state.resend, BATCH)
        last = changes[-1][0] if len(changes) == BATCH else store.ledger.last_change().number
        parcel, identities = Parcel(last), []
        for _, kind, subject in changes:
            if kind.endswith("enroll"):
                sql = """SELECT photos.id, identities.id FROM photos
                    JOIN identities ON identities.number = identity WHERE photos.id = ?"""
                parcel.photos.update(database.rows(sql, subject))  # unless removed since
            elif kind.endswith("twins"):
                parcel.twins.append((subject[:ID_BYTES], subject[ID_BYTES:]))
            else:
                identities.append(subject)
        parcel.labels = store.ledger.labels([*identities, *parcel.photos.values()])
    return parcel


def picture(store: Store, state: State, photo: bytes) -> Picture | None:
    """None if it has been removed."""
    with store.database.snapshot():
        model = store.settings()[0]
        space = state.space if model == state.number else ""  # which no model's codes are in
        sql = "SELECT number, digest FROM photos WHERE id = ?"
        for number, digest in store.database.rows(sql, photo):
            return Picture(photo, digest, space, store.jpeg(number), store.codes(number, model))
    return None


def lacking(store: Store, photos: Iterable[bytes]) -> list[bytes]:
    sql = "SELECT 1 FROM photos WHERE id = ?"
    return [photo for photo in photos if not store.database.value(sql, photo)]


def never_held(store: Store, photos: Sequence[bytes]) -> set[bytes]:
    """Of these photos, which may be erased here by now."""
    unknown = set(photos)
    for start in range(0, len(photos), BATCH):
        some = photos[start : start + BATCH]
        sql = f"SELECT subject FROM changes WHERE subject IN ({_slots(some)})"
        unknown -= {subject for (subject,) in store.database.rows(sql, *some)}
    return unknown


def note_twins(store: Store, first: bytes, second: bytes, received: bool = False) -> None:
    if conflicts.note(store, conflicts.TWINS, first, second):
        store.ledger.log("twins", first + second, received)


def apply(store: Store, parcel: Parcel, pictures: Sequence[Picture]) -> tuple[int, list[str]]:
    """Within a transaction. Returns the number of photos added, and the names removed."""
    ledger, model, added = store.ledger, store.settings()[0], 0
    for label in parcel.labels.values():
        if label.name is not None:
            checked_name(label.name)  # others can write to the server's tables
    held, joined = ledger.apply(list(parcel.labels.values()), received=True)
    for each in pictures:
        owner = joined[last_heir(joined, parcel.photos[each.id])]
        if owner.name is None:
            continue
        if (identity := ledger.number_of(owner.id)) is None:
            identity = store.add_identity(owner.name, owner.id)
            if owner.revision:
                ledger.keep(owner)
        store.add_codes(
            store.add_photo(identity, each.digest, each.jpeg, each.id), model, each.codes
        )
        added += 1
    for label in joined.values():
        for _, other in store.called(label.name) if label.name else ():
            if other != label.id:
                conflicts.note(store, conflicts.NAMESAKES, label.id, other)
    for pair in parcel.twins:
        note_twins(store, *pair, received=True)
    named = ((label.name, last_heir(joined, label.id)) for label in held.values() if label.name)
    return added, [name for name, heir in named if joined[heir].removed]
