"""The JSON that the service answers with, as OpenAPI describes it."""

import base64
from typing import Annotated, Literal

from fastapi import Path
from pydantic import BaseModel, Field

from edge_reid.gallery import browse, sightings
from edge_reid.gallery.gallery import Match

ID = "^[0-9a-f]{32}$"
Id = Annotated[str, Path(pattern=ID, description="32 hexadecimal digits.")]
Status = Literal["named", "unknown", "near-miss", "unreadable", "enrolled"]


class Problem(BaseModel):
    error: str = Field(description="The cause, and the fix if there is one.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Summary(BaseModel):
    gallery: str = Field(description="The file's name.")
    identities: int
    photos: int
    max_upload_bytes: int


class Candidate(BaseModel):
    identity: str
    score: float


class Answer(BaseModel):
    identity: str | None = Field(description="Null for an unknown object.")
    score: float = Field(description="Of the best candidate, from 0 to 1.")
    candidates: list[Candidate] = Field(description="Best first.")
    ms: float = Field(description="From decoding to answer.")

    @classmethod
    def of(cls, match: Match) -> "Answer":
        listed = [Candidate(identity=c.identity, score=round(c.score, 4)) for c in match.candidates]
        score, ms = round(match.score, 4), round(match.ms, 3)
        return cls(identity=match.identity, score=score, candidates=listed, ms=ms)


class Evidence(BaseModel):
    id: str = Field(description="Of the candidate.")
    photo: str = Field(description="The id of its photo that fits best.")
    points: list[list[float]] = Field(
        description="Each matched point's x and y in the query, then in that photo, from 0 to 1."
    )
    agreement: list[list[float]] | None = Field(
        description="A grid over the query, from -1 (textures differ) to 1; null if not compared."
    )

    @classmethod
    def of(cls, comparison: browse.Comparison) -> "Evidence":
        points, grid = comparison.findings.points, comparison.findings.agreement
        return cls(
            id=comparison.identity.hex(),
            photo=comparison.photo.hex(),
            points=points.reshape(-1, 4).astype(float).round(4).tolist(),
            agreement=None if grid is None else grid.astype(float).round(2).tolist(),
        )


class Explanation(Answer):
    threshold: float = Field(description="The score that earns a name.")
    query: str = Field(description="The photo as it was read: a small JPEG, in base64.")
    evidence: list[Evidence] = Field(description="For each candidate in turn.")

    @classmethod
    def of_examined(cls, examined: browse.Examined) -> "Explanation":
        return cls(
            **dict(Answer.of(examined.match)),
            threshold=round(examined.threshold, 4),
            query=base64.b64encode(examined.query).decode(),
            evidence=[Evidence.of(comparison) for comparison in examined.comparisons],
        )


class Enrolled(BaseModel):
    identity: str
    id: str
    added: bool = Field(description="False if this very photo was there already.")


class Identity(BaseModel):
    identity: str = Field(description="Its name.")
    id: str = Field(description="Random. It outlasts a rename, and is the same at every gate.")
    photos: int
    cover: str | None = Field(description="The id of its first photo.")

    @classmethod
    def of(cls, found: browse.Identity) -> "Identity":
        cover = found.cover.hex() if found.cover else None
        return cls(identity=found.name, id=found.id.hex(), photos=found.photos, cover=cover)


class IdentityInFull(Identity):
    photo_ids: list[str]


class Identities(BaseModel):
    identities: list[Identity]
    next: str | None = Field(description="Give it as `after` for the next page.")


class Sighting(BaseModel):
    number: int = Field(description="Names it in this service's addresses.")
    event: str = Field(description="Its random id, as `watch` prints it.")
    time: str = Field(description="UTC.")
    gate: str
    status: Status
    identity: str | None = Field(description="The name now, or else the one at the time.")
    id: str | None = Field(description="Of the identity, if the gallery holds it.")
    score: float
    has_crop: bool

    @classmethod
    def of(cls, seen: sightings.Sighting, identity: browse.Identity | None) -> "Sighting":
        now = {"identity": identity.name, "id": identity.id.hex()} if identity else {"id": None}
        local = {"number": seen.number, "has_crop": seen.has_crop}
        return cls.model_validate({**seen.record(), **local, **now})


class Sightings(BaseModel):
    sightings: list[Sighting] = Field(description="Newest first.")
    next: int | None = Field(description="Give it as `before` for the next page.")
