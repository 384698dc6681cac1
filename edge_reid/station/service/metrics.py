"""What Prometheus is told. No label holds a name, so there are only so many series."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# From a known object on a workstation to a stranger at any rotation on a small board.
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, counts: Callable[[], tuple[int, int]]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "edge_reid_requests", "HTTP requests.", ["operation", "status"], registry=registry
        )
        self.seconds = Histogram(
            "edge_reid_request_seconds", "From a request's headers to its answer.", ["operation"],
            buckets=SECONDS, registry=registry,
        )  # fmt: skip
        matches = Counter("edge_reid_matches", "Photos matched.", ["answer"], registry=registry)
        self.named, self.unknown = matches.labels("named"), matches.labels("unknown")
        identities = Gauge("edge_reid_identities", "Identities enrolled.", registry=registry)
        identities.set_function(lambda: counts()[0])
        photos = Gauge("edge_reid_photos", "Photos enrolled.", registry=registry)
        photos.set_function(lambda: counts()[1])


class Metered:
    """ASGI middleware that counts and times each request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500  # unless an answer gets as far as here

        async def send_metered(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_metered)
        finally:
            operation = getattr(scope.get("endpoint"), "__name__", "other")
            self.metrics.requests.labels(operation, status).inc()
            self.metrics.seconds.labels(operation).observe(time.perf_counter() - start)
