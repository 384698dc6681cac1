"""What an identity may be called."""

import unicodedata

from edge_reid.errors import UsageError

MAX_LENGTH = 1000


def clean_name(name: str) -> str:
    """One spelling for names that look alike: macOS stores é as two characters, others as one."""
    return unicodedata.normalize("NFC", name).strip()


def name_fault(name: str) -> str | None:
    """Why a cleaned name cannot be an identity, if it cannot."""
    if not name:
        return "is empty"
    if len(name) > MAX_LENGTH:
        return f"is longer than {MAX_LENGTH} characters"
    categories = set() if name.isprintable() else set(map(unicodedata.category, name))
    if "Cs" in categories:  # how Python carries a file name's undecodable bytes
        return "is not valid UTF-8"
    return "holds a line break or control character" if "Cc" in categories else None


def checked_name(name: str) -> str:
    """The cleaned name, or a UsageError that says what is wrong with it."""
    if not isinstance(name, str):
        raise UsageError(f"an identity is text, not {type(name).__name__}")
    name = clean_name(name)
    if fault := name_fault(name):
        raise UsageError(f"the identity {name[:60]!r} {fault}")
    return name
