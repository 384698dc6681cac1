"""The fleet shares a family of models, and each device runs the export of it that suits it."""

import hashlib
import json
from dataclasses import astuple

from edge_reid.errors import EdgeReidError, ModelError
from edge_reid.fleet.server import Server
from edge_reid.model.file import Model
from edge_reid.model.fusion import NN_TRIPLET


def family(model: Model) -> str:
    """The same for exports of one run with the same members and fusion, whatever their runtime."""
    manifest = model.manifest
    members = [(m.name, m.input, m.bits, [*map(astuple, m.heads)]) for m in manifest.members]
    described = json.dumps([manifest.run, manifest.fusion, members])
    return hashlib.sha256(described.encode()).hexdigest()[:32]


def space(model: Model) -> str:
    """Codes are compared only within a space. A family is one, but for a fusion with a net."""
    if model.manifest.fusion == NN_TRIPLET:  # which every export fits anew
        return hashlib.sha256(model.blob).hexdigest()[:32]
    return family(model)


def upload(server: Server, change: int, model: Model) -> None:
    digest = hashlib.sha256(model.blob).digest()
    if not server.value("SELECT 1 FROM edge_reid.models WHERE digest = %s", digest):
        sql = "INSERT INTO edge_reid.models VALUES (%s, %s, %s, %s, %b)"
        server.rows(sql, digest, family(model), model.manifest.target, change, model.blob)


def exports(server: Server, wanted: str, target: str) -> list[bytes]:
    """The digests of a family's exports: those for this runtime first, and then the latest."""
    sql = "SELECT digest FROM edge_reid.models WHERE family = %s ORDER BY target != %s, change DESC"
    return [digest for (digest,) in server.rows(sql, wanted, target)]


def download(server: Server, digests: list[bytes]) -> Model:
    """The first of these that passes its self-test here."""
    failure: EdgeReidError = ModelError("the server has no file of the fleet's model yet")
    for digest in digests:
        blob = server.value("SELECT file FROM edge_reid.models WHERE digest = %s", digest)
        try:
            return Model(blob or b"", "the fleet's model")
        except EdgeReidError as error:
            failure = error
    raise ModelError(str(failure))
