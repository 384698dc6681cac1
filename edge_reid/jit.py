"""How every numba kernel is compiled."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import caching, cgutils
from numba.cpython.unsafe import numbers

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math freedom except assuming that there is no NaN or infinity, on which the
# kernels' bounds checks rely.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile on first call, cached on disk, and free of the GIL so that threads share cores."""
    return exact_kernel(function, FAST_MATH)


def exact_kernel(function: Function, freedoms: Iterable[str] = ()) -> Function:
    """A kernel that rounds as numpy does, and alike on every CPU."""
    compiled: Any = numba.njit(function, nogil=True, fastmath=set(freedoms), error_model="numpy")
    # With neither the install nor the user's cache folder writable, each process compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    if not os.environ.get("NUMBA_CACHE_DIR"):
        with suppress(RuntimeError):
            installed = _InstalledCache(function)
            if installed.cache_path != compiled.stats.cache_path:
                installed.own, compiled._cache = compiled._cache, installed
    return cast(Function, compiled)


_InTree: Any = getattr(caching, "InTreeCacheLocator", None) or vars(caching)["_InTreeCacheLocator"]


class _ReadOnly(_InTree):
    def ensure_cache_path(self) -> None:
        """numba's own would refuse a folder that it cannot write."""


class _InstalledFiles(caching.CompileResultCacheImpl):
    _locator_classes = (_ReadOnly,)  # type: ignore[assignment]


class _InstalledCache(caching.FunctionCache):
    """What the installer compiled serves every user, whose `own` cache takes only the rest."""

    _impl_class = _InstalledFiles
    own: Any

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            if found := super().load_overload(signature, context):
                return found
        return self.own.load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self.own.save_overload(signature, compiled)


def inlined(function: Function) -> Function:
    """A part of other kernels, which must not cost a call."""
    return cast(Function, numba.njit(function, inline="always"))


signed: Any = np.int64  # in a kernel, a sum of signed and unsigned integers would be a float
trailing_zeros: Any = numbers.trailing_zeros
intrinsic: Any = extending.intrinsic  # numba's hints count the typing context as an argument


@intrinsic
def prefetch(typing: Any, array: Any, item: Any) -> Any:
    """In a kernel, start loading `array.ravel()[item]` into the cache. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.void(array, types.intp), generate


@intrinsic
def either(typing: Any, test: Any, first: Any, second: Any) -> Any:
    """`first if test else second` with no branch, into which LLVM would move the loads for `first`.

    NEON has no masked load, so such a loop would not vectorise there.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return first(types.boolean, first, first), generate


def is_arm(builder: Any) -> bool:
    """In an intrinsic, whether the code is for NEON."""
    return builder.module.triple.startswith(("aarch64", "arm64"))


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """For kernels: the set bits of a uint64. Signed, so that numba keeps sums of it integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return (types.int64(types.uint64), generate) if isinstance(word, types.Integer) else None
