"""A photo as a request's body, within limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request

IN_HAND = 8  # uploads of the greatest size, or more that are smaller, in memory at once
PATIENCE = 120  # seconds for one upload: the default limit takes 100 on a weak 2 Mbit/s link
DESCRIPTION = {
    "requestBody": {
        "description": "The photo's bytes, as they are in its file.",
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Uploads:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._held = 0

    @asynccontextmanager
    async def photo(self, request: Request) -> AsyncIterator[bytearray]:
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(
                415, "send the photo itself as the body, not a form: curl --data-binary @photo.jpg"
            )
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            try:
                await asyncio.wait_for(self._read(request, body), PATIENCE)
            except asyncio.TimeoutError:
                raise HTTPException(408, f"the upload took over {PATIENCE} seconds") from None
            yield body
        finally:
            self._held -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        async for chunk in request.stream():
            self._check_size(len(body) + len(chunk))  # a chunked body states no length
            if self._held + len(chunk) > IN_HAND * self.max_bytes:
                raise HTTPException(503, "too many uploads at once", {"Retry-After": "1"})
            body += chunk
            self._held += len(chunk)

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            limit = f"{self.max_bytes / 1e6:g} MB"
            raise HTTPException(413, f"the photo is over the limit of {limit} (--max-upload-mb)")
