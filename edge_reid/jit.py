"""How every numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math freedom except assuming that there is no NaN or infinity, on which the
# kernels' bounds checks rely.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile on first call, cached on disk, and free of the GIL so that threads share cores."""
    compiled = numba.njit(function, nogil=True, fastmath=FAST_MATH, error_model="numpy")
    # With neither the install nor the user's cache folder writable, each process compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)
