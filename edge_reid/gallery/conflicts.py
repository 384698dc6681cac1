"""What gates that were apart did to one gallery, and only a person can settle."""

import shlex
from dataclasses import dataclass

from edge_reid.gallery.labels import last_heir
from edge_reid.gallery.store import Store

TWINS, NAMESAKES = "one object, two names", "one name, two identities"

# Made by the first sync. A row is only a suspicion, which `standing` checks.
TABLE = """CREATE TABLE IF NOT EXISTS conflicts (
    kind TEXT, first BLOB, second BLOB, PRIMARY KEY (kind, first, second)) WITHOUT ROWID"""


@dataclass(frozen=True, order=True)
class Conflict:
    kind: str
    identities: tuple[str, ...]  # names, or handles where a name is shared

    def advice(self, gallery: object) -> str:
        first, second = map(shlex.quote, self.identities)
        path = shlex.quote(str(gallery))
        merge = f"edge-reid gallery merge {path} {second} {first}"
        if self.kind == TWINS:
            return f"{first} and {second} look like one object. To join them: {merge}"
        return (
            f"{first} and {second} share a name. To part them: edge-reid gallery rename {path} "
            f"{second} NEW. If they are one object: {merge}"
        )


def note(store: Store, kind: str, first: bytes, second: bytes) -> bool:
    """Within a transaction. False if the pair was known."""
    sql = "INSERT OR IGNORE INTO conflicts VALUES (?, ?, ?)"
    store.database.rows(sql, kind, *sorted((first, second)))
    return bool(store.database.value("SELECT changes()"))


def standing(store: Store) -> list[Conflict]:
    """Those that no merge, rename or removal has settled."""
    found = set()
    with store.database.snapshot():
        if not store.database.has_table("conflicts"):
            return []
        for kind, *pair in store.database.rows("SELECT kind, first, second FROM conflicts"):
            labels = store.ledger.labels(pair)
            heirs = {last_heir(labels, identity) for identity in pair} & labels.keys()
            names = [(name, heir) for heir in heirs if (name := labels[heir].name)]
            if len(names) == 2 and (kind == TWINS or names[0][0] == names[1][0]):
                called = (store.address(*each) for each in names)
                found.add(Conflict(kind, tuple(sorted(called))))
    return sorted(found)
