"""The routes, the page and the guard, as one ASGI application."""

from importlib import metadata
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from edge_reid.errors import EdgeReidError, EnrollmentRefusedError, PhotoError, UsageError
from edge_reid.station.service import gallery_routes, shapes, sighting_routes
from edge_reid.station.service.access import Guard
from edge_reid.station.service.desk import Desk
from edge_reid.station.service.metrics import Metered

PAGE = Path(__file__).parents[2] / "assets" / "page"
# FastAPI would hand requests and errors to OpenTelemetry, and export them if a variable said so.
NO_TELEMETRY: Any = dict.fromkeys(
    ("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False
)
STATUS_OF = {
    PhotoError: 422,
    UsageError: 422,
    EnrollmentRefusedError: 409,
    ClientDisconnect: 400,
    EdgeReidError: 503,  # what is left is the gallery's fault: locked, damaged or on a full disk
}


def application(desk: Desk, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="edge-reid",
        summary="Recognise individual objects from one photograph.",
        version=metadata.version("edge-reid"),
        docs_url=None,  # both of FastAPI's own load their scripts from the internet
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": shapes.Problem}, 503: {"model": shapes.Problem}},
    )
    for routes in (gallery_routes.matching, gallery_routes.identities, sighting_routes.sightings):
        app.include_router(routes(desk), prefix="/api")
    for kind in (*STATUS_OF, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _problem)

    @app.get("/health", tags=["Service"], openapi_extra={"security": []})
    def health() -> shapes.Health:
        """Whether the gallery and its model can be read. It needs no token."""
        try:
            desk.gallery.model  # noqa: B018 (catches up with the file, as a match does)
        except EdgeReidError:  # whose message may hold names
            raise HTTPException(503, "the gallery cannot be read") from None
        return shapes.Health()

    @app.get("/metrics", tags=["Service"], response_class=PlainTextResponse)
    def metrics() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(desk.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return RedirectResponse("./#/api")

    app.mount("/page", StaticFiles(directory=PAGE))
    if token is not None:
        schema = app.openapi()  # which FastAPI keeps
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return Metered(Guard(app, token), desk.metrics)


async def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"error": "; ".join(faults)}, 422)
    status = next(status for kind, status in STATUS_OF.items() if isinstance(error, kind))
    return JSONResponse({"error": str(error).replace("--force", "force=true")}, status)
