"""The model and the rotation setting, which one device chooses and all take up."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from edge_reid.errors import GalleryError, ModelError
from edge_reid.features.photo import Photo
from edge_reid.fleet import models
from edge_reid.fleet.parcels import Picture
from edge_reid.fleet.server import Server, Status
from edge_reid.fleet.state import Bookmark, OvertakenError
from edge_reid.gallery import upkeep
from edge_reid.gallery.mirror import current_model
from edge_reid.gallery.store import Store
from edge_reid.model.file import Model
from edge_reid.parallel import in_order

REBUILD_STEP = 64  # photos encoded between two looks at the server, so that changes keep flowing
ROTATIONS = {False: "upright", True: "any"}
CHOOSE = """INSERT INTO edge_reid.settings VALUES (%s, %s, %s)
    ON CONFLICT (name) DO UPDATE SET (revision, value) = (excluded.revision, excluded.value)
    WHERE (excluded.revision, excluded.value) > (settings.revision, settings.value)"""


class Choices:
    def __init__(self, store: Store, mark: Bookmark, tell: Callable[[str], None]) -> None:
        self.store, self.mark, self.tell = store, mark, tell
        self.offers: list[Model] = []  # exports to upload besides the gallery's own
        self._rebuild: tuple[str, Iterator[None]] | None = None  # its family, and its steps
        self._unusable: list[bytes] | None = None  # the exports that failed here
        self._model: tuple[int, Model] | None = None

    @property
    def rebuilding(self) -> bool:
        return self._rebuild is not None

    def abandon(self) -> None:
        """What the rebuild has committed stays, and a later one resumes from there."""
        self._rebuild = None

    def notice(self) -> None:
        """A model or rotation that no sync brought is a user's choice, and outranks the known."""
        state, (number, any_rotation) = self.mark.state, self.store.settings()
        if ROTATIONS[any_rotation] != state.rotation[1]:
            self.mark.move(rotation=(state.rotation[0] + 1, ROTATIONS[any_rotation]))
        if number != state.number:
            number, model = self._own_model()
            family = models.family(model)
            chosen = family not in (state.family, state.heading)
            self.mark.move(
                number=number, family=family, space=models.space(model), heading="", offered=False,
                model=(state.model[0] + 1, family) if chosen else state.model,
            )  # fmt: skip

    def agree(self, server: Server, status: Status) -> None:
        """Of the gallery's choice and the server's, both end with the greater."""
        state = self.mark.state
        model, rotation = (status.settings.get(name, (0, "")) for name in ("model", "rotation"))
        if model > state.model:
            self.mark.move(model=model)
        if rotation > state.rotation:
            with self.mark.moving(rotation=rotation):
                self.store.switch_rotation(rotation[1] == ROTATIONS[True])
        ours = {"rotation": state.rotation} if state.rotation > rotation else {}
        if state.model > model and state.model[1] == state.family:  # else we lack its file
            ours["model"] = state.model
        if self.offers or (status.writable and (ours or not state.offered)):
            with server.writing(self.mark.anchor) as change:
                for export in (self._own_model()[1], *self.offers):
                    models.upload(server, change.number, export)
                for name, choice in ours.items():
                    server.rows(CHOOSE, name, *choice)
            self.mark.move(change, offered=True)
            self.offers = []

    def comparable(self, pictures: list[Picture]) -> list[Picture]:
        """With codes that this gallery's model can compare: as they came, or else made anew."""
        space = self.mark.state.space
        foreign = [picture for picture in pictures if picture.space != space]
        if not foreign:
            return pictures
        model = self._own_model()[1]

        def encoded(picture: Picture) -> Picture:
            codes = model.encoder.encode(Photo(picture.jpeg)).to_bytes()
            return replace(picture, space=space, codes=codes)

        own = (picture for picture in pictures if picture.space == space)
        return [*own, *in_order(encoded, foreign, model.threads)]

    def follow_model(self, server: Server) -> None:
        """One step of the rebuild under the fleet's model, if this gallery has another."""
        state = self.mark.state
        wanted = state.model[1]
        if self._rebuild and (self._rebuild[0] != wanted or state.heading != wanted):
            self.abandon()
        if wanted != state.family:
            self._rebuild = self._rebuild or self._begin(server, wanted)
        elif state.heading:  # the fleet went back to this gallery's model
            self.mark.move(heading="")
        if self._rebuild is None:
            return
        rebuild, self._rebuild = self._rebuild, None
        try:
            next(rebuild[1])
            self._rebuild = rebuild
        except StopIteration:
            self.tell("Switched to the fleet's model.")
            raise OvertakenError from None
        except GalleryError:
            if self.store.settings()[0] == state.number:
                raise
            raise OvertakenError from None

    def _begin(self, server: Server, family: str) -> tuple[str, Iterator[None]] | None:
        exports = models.exports(server, family, self._own_model()[1].manifest.target)
        if exports == self._unusable:
            return None
        try:
            model = models.download(server, exports)
        except ModelError as error:
            self._unusable = exports
            self.tell(f"Keeping the old model: {error}")
            return None
        self.mark.move(heading=family)
        self.tell(f"Rebuilding for {model.describe()}. The old model answers meanwhile.")
        return family, upkeep.rebuilding(self.store, model, REBUILD_STEP)

    def _own_model(self) -> tuple[int, Model]:
        with self.store.database.snapshot():
            number = self.store.settings()[0]
            if self._model is None or self._model[0] != number:
                self._model = number, current_model(self.store)
        return self._model
