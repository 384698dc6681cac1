"""The errors that users can cause. Each message names the cause, and the fix if there is one."""


class EdgeReidError(Exception):
    """Base of every error that is the input's fault and not a bug."""


class UsageError(EdgeReidError, ValueError):
    """An argument is missing, unknown or contradicts another."""


class PhotoError(EdgeReidError):
    """A photo cannot be read."""


class DatasetError(EdgeReidError):
    """A data set cannot be read, or is too small for the job."""


class ModelError(EdgeReidError):
    """A model or run is damaged, too new, or computes wrongly in this runtime."""


class ExportError(EdgeReidError):
    """An export failed or lost more accuracy than its recipe allows."""


class GalleryError(EdgeReidError):
    """A gallery cannot be opened or changed as asked."""


class EnrollmentRefusedError(EdgeReidError):
    """Enrolling this photo would harm the gallery."""


class MissingExtraError(EdgeReidError):
    """An optional dependency is not installed."""

    def __init__(self, job: str, extra: str) -> None:
        install = f"in the edge-reid folder, run pip install '.[{extra}]'"
        super().__init__(f"{job} needs the '{extra}' extra: {install}")
