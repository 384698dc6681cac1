"""Match, enrol, list, rename and remove."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from edge_reid.gallery.gallery import MAX_TOP
from edge_reid.names import MAX_LENGTH, checked_name
from edge_reid.search.matcher import DEFAULT_TOP
from edge_reid.station.service import shapes, uploads
from edge_reid.station.service.desk import Desk

EXPLAINED, MAX_EXPLAINED = 3, 10  # candidates; each costs a decoded photo and some 5 kB
PAGE, MAX_PAGE = 50, 500

Name = Annotated[str, Query(description="The identity's name.")]
Force = Annotated[bool, Query(description="Enrol a photo that contradicts the gallery.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most to list.")]
Threshold = Annotated[
    float | None, Query(ge=0, le=1, description="The score that earns a name, if not the model's.")
]


class Jpeg(Response):
    media_type = "image/jpeg"


def matching(desk: Desk) -> APIRouter:
    router = APIRouter(tags=["Matching"])

    @router.post("/match", openapi_extra=uploads.DESCRIPTION)
    async def match(
        request: Request,
        top: Annotated[int, Query(ge=1, le=MAX_TOP, description="Candidates.")] = DEFAULT_TOP,
        threshold: Threshold = None,
    ) -> shapes.Answer:
        """Name the object in a photo, or answer unknown."""
        async with desk.uploads.photo(request) as photo:
            found = await desk.matching(desk.gallery.match, photo, top, threshold)
        (desk.metrics.unknown if found.identity is None else desk.metrics.named).inc()
        return shapes.Answer.of(found)

    @router.post("/explain", openapi_extra=uploads.DESCRIPTION)
    async def explain(
        request: Request,
        top: Annotated[int, Query(ge=1, le=MAX_EXPLAINED, description="Candidates.")] = EXPLAINED,
        threshold: Threshold = None,
    ) -> shapes.Explanation:
        """Match, and give the evidence for each candidate."""
        async with desk.uploads.photo(request) as photo:
            found = await desk.matching(desk.gallery.examine, photo, top, threshold)
        (desk.metrics.unknown if found.match.identity is None else desk.metrics.named).inc()
        return shapes.Explanation.of_examined(found)

    return router


def identities(desk: Desk) -> APIRouter:
    router, gallery = APIRouter(tags=["Gallery"]), desk.gallery

    @router.post("/enroll", openapi_extra=uploads.DESCRIPTION)
    async def enroll(request: Request, identity: Name, force: Force = False) -> shapes.Enrolled:
        """Add a photo under a name, new or not. It is on disk when the answer comes."""
        async with desk.uploads.photo(request) as photo:
            return await desk.changing(desk.enroll, identity, photo, force)

    @router.get("/gallery")
    def summary() -> shapes.Summary:
        """What the gallery holds."""
        identities, photos = gallery.counts()
        return shapes.Summary(
            gallery=gallery.path.name.encode(errors="replace").decode(),
            identities=identities, photos=photos, max_upload_bytes=desk.uploads.max_bytes,
        )  # fmt: skip

    @router.get("/identities")
    def list_identities(
        search: Annotated[
            str, Query(max_length=MAX_LENGTH, description="Part of a name, in either case.")
        ] = "",
        name: Annotated[str | None, Query(description="A whole name, instead.")] = None,
        after: Annotated[
            str | None, Query(pattern="^[0-9a-f]{32}", description="The last page's `next`.")
        ] = None,
        limit: Limit = PAGE,
    ) -> shapes.Identities:
        """Identities in order of name, a page at a time."""
        if name is not None:
            named = gallery.named(name)
            return shapes.Identities(identities=list(map(shapes.Identity.of, named)), next=None)
        start = (after[32:], bytes.fromhex(after[:32])) if after else ("", b"")
        found = gallery.page(limit + 1, search, start)
        listed = list(map(shapes.Identity.of, found[:limit]))
        more = listed[-1].id + listed[-1].identity if len(found) > limit else None
        return shapes.Identities(identities=listed, next=more)

    @router.get("/identities/{id}")
    def get_identity(id: shapes.Id) -> shapes.IdentityInFull:
        """One identity, with the ids of its photos."""
        found = desk.identity(id)
        photos = [photo.hex() for photo in gallery.photos_of(found.id)]
        return shapes.IdentityInFull(**dict(shapes.Identity.of(found)), photo_ids=photos)

    @router.post("/identities/{id}/photos", openapi_extra=uploads.DESCRIPTION)
    async def add_photo(request: Request, id: shapes.Id, force: Force = False) -> shapes.Enrolled:
        """Enrol one more photo of an identity."""
        async with desk.uploads.photo(request) as photo:
            return await desk.changing(
                lambda: desk.enroll(gallery.address(desk.identity(id)), photo, force)
            )

    @router.patch("/identities/{id}")
    def rename(id: shapes.Id, identity: Name) -> shapes.Identity:
        """Give an identity another name."""
        found, name = desk.identity(id), checked_name(identity)
        if any(other.id != found.id for other in gallery.named(name)):
            raise HTTPException(409, f"the name {name!r} is taken")
        gallery.rename(found.id, name)
        return shapes.Identity.of(desk.identity(id))

    @router.delete("/identities/{id}", status_code=204)
    async def remove(id: shapes.Id) -> None:
        """Erase an identity with its photos and sightings."""
        await desk.changing(lambda: gallery.remove(desk.identity(id).id))

    @router.get("/photos/{id}", response_class=Jpeg)
    def get_photo(id: shapes.Id) -> Jpeg:
        """The stored copy of an enrolled photo."""
        if (picture := gallery.picture(bytes.fromhex(id))) is None:
            raise HTTPException(404, "there is no such photo: it may have been removed")
        return Jpeg(picture)

    return router
