"""Recognise individual objects from one photograph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edge_reid.errors import (
    EdgeReidError,
    EnrollmentRefusedError,
    GalleryError,
    ModelError,
    PhotoError,
)

if TYPE_CHECKING:
    from edge_reid.gallery.gallery import Candidate, Enrollment, Gallery, Match

__all__ = [
    "Candidate",
    "EdgeReidError",
    "Enrollment",
    "EnrollmentRefusedError",
    "Gallery",
    "GalleryError",
    "Match",
    "ModelError",
    "PhotoError",
]


def __getattr__(name: str) -> Any:
    """Import numba and OpenCV only when they are needed, so that `--help` is quick."""
    if name in __all__:
        return getattr(import_module("edge_reid.gallery.gallery"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
