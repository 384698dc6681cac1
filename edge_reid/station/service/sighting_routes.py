"""What passed the gate, and a person's word on what the camera could not name."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query

from edge_reid.gallery.sightings import ENROLLED, UNKNOWN, UNREADABLE, Sighting, Sightings
from edge_reid.station.service import shapes
from edge_reid.station.service.desk import Desk
from edge_reid.station.service.gallery_routes import EXPLAINED, PAGE, Force, Jpeg, Limit, Name

LAST = 2**63 - 1  # of SQLite's integers
Number = Annotated[int, Path(ge=1, le=LAST, description="The sighting's number.")]


def sightings(desk: Desk) -> APIRouter:
    router = APIRouter(prefix="/sightings", tags=["Sightings"])

    @router.get("")
    def list_sightings(
        id: Annotated[str | None, Query(pattern=shapes.ID, description="Of one identity.")] = None,
        status: Annotated[
            shapes.Status | None, Query(description="`near-miss` lists those that wait.")
        ] = None,
        before: Annotated[
            int | None, Query(ge=1, le=LAST, description="The last page's `next`.")
        ] = None,
        limit: Limit = PAGE,
    ) -> shapes.Sightings:
        """What `watch` has seen, newest first, a page at a time."""
        log, identity = desk.sightings, bytes.fromhex(id) if id else None
        seen = log.recent(limit + 1, before=before, identity=identity, status=status) if log else []
        more = seen[limit - 1].number if len(seen) > limit else None
        return shapes.Sightings(sightings=_shown(desk, *seen[:limit]), next=more)

    @router.get("/{number}")
    def get_sighting(number: Number) -> shapes.Sighting:
        """One sighting."""
        return _shown(desk, _found(desk, number)[1])[0]

    @router.get("/{number}/crop", response_class=Jpeg)
    def get_crop(number: Number) -> Jpeg:
        """What the camera saw."""
        return Jpeg(_crop(desk, number))

    @router.get("/{number}/explain")
    async def explain_sighting(number: Number) -> shapes.Explanation:
        """Match its crop against the gallery as it is now, with the evidence."""
        found = await desk.matching(lambda: desk.gallery.examine(_crop(desk, number), EXPLAINED))
        return shapes.Explanation.of_examined(found)

    @router.post("/{number}/assign")
    def assign_sighting(
        number: Number, id: Annotated[str, Query(pattern=shapes.ID, description="The identity's.")]
    ) -> shapes.Sighting:
        """Say which enrolled object it shows. The gallery does not change."""
        log, identity = _found(desk, number)[0], desk.identity(id)
        return _shown(desk, log.assign(number, identity.id, identity.name))[0]

    @router.post("/{number}/enroll")
    async def enroll_sighting(
        number: Number, identity: Name, force: Force = False
    ) -> shapes.Sighting:
        """Enrol its crop under a name, and assign it to that identity."""

        def enroll() -> shapes.Sighting:
            log = _found(desk, number)[0]
            new = desk.enroll(identity, _crop(desk, number), force)
            assigned = log.assign(number, bytes.fromhex(new.id), new.identity, ENROLLED)
            return _shown(desk, assigned)[0]

        return await desk.changing(enroll)

    @router.post("/{number}/dismiss")
    def dismiss_sighting(number: Number) -> shapes.Sighting:
        """Make it unknown: a near miss that is to wait no longer, or one with a wrong name."""
        log, seen = _found(desk, number)
        if seen.status in (ENROLLED, UNREADABLE):
            raise HTTPException(409, f"this sighting cannot become unknown: it is {seen.status}")
        return _shown(desk, log.assign(number, None, None, UNKNOWN))[0]

    return router


def _found(desk: Desk, number: int) -> tuple[Sightings, Sighting]:
    if (log := desk.sightings) is None or (seen := log.get(number)) is None:
        raise HTTPException(404, f"there is no sighting {number}")
    return log, seen


def _crop(desk: Desk, number: int) -> bytes:
    if (crop := _found(desk, number)[0].crop(number)) is None:
        raise HTTPException(404, f"the crop of sighting {number} is not kept")
    return crop


def _shown(desk: Desk, *seen: Sighting) -> list[shapes.Sighting]:
    known = desk.gallery.find(each.identity for each in seen if each.identity)
    return [shapes.Sighting.of(each, known.get(each.identity or b"")) for each in seen]
