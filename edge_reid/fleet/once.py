"""Syncing until there is nothing more to do, and what comes before a device's first sync."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from edge_reid.fleet import local, models
from edge_reid.fleet.address import Address
from edge_reid.fleet.parcels import SyncError
from edge_reid.fleet.replica import Replica
from edge_reid.fleet.server import Server, connected
from edge_reid.fleet.state import Bookmark
from edge_reid.gallery import conflicts
from edge_reid.gallery.store import Store
from edge_reid.model.file import Model
from edge_reid.progress import progress


def address_for(path: Path, url: str | None) -> Address:
    if url is not None or not path.exists():
        return Address.choose(url, None)
    with closing(Store(path)) as store:
        return Address.choose(url, Bookmark(store.database).state.server)


def fleet_model(address: Address) -> Model:
    """For a new device's gallery."""
    with connected(address) as server:
        status = server.status()
        if status is None or "model" not in status.settings:
            raise SyncError(
                "there is no gallery here or on the server: `edge-reid enroll` makes one, "
                "and its first sync publishes it"
            )
        return models.download(server, models.exports(server, status.settings["model"][1], "onnx"))


def sync(replica: Replica, server: Server, offers: Sequence[Model] = ()) -> dict[str, object]:
    """Returns what was done and what is left, as `sync --json` prints it.

    `offers` are exports for other runtimes. They go first, so that whoever hears of a new model
    finds them there.
    """
    replica.choices.offers += offers

    def steps() -> Iterator[None]:
        yield from replica.round(server)
        while replica.choices.rebuilding:
            yield
            yield from replica.round(server)

    for _ in progress(steps(), "syncing, in batches"):
        pass
    state, standing = replica.mark.state, conflicts.standing(replica.store)
    return vars(replica.tally) | {
        "read_only": not replica.writable,
        "unsent": local.count_unsent(replica.store, state),
        "old_model": state.family != state.model[1],
        "conflicts": [vars(conflict) for conflict in standing],
    }
