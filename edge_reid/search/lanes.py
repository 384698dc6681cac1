"""A type for kernels: 512 bits, one for each row of a block, with &, |, ^ and ~.

It is LLVM's portable vector: one register with AVX-512, two with AVX2 and four with NEON.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from edge_reid.jit import intrinsic, is_arm

WORDS = 8  # a cache line
LANES = 64 * WORDS

_WORD, _INT = ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@extending.register_model(_LanesType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _define(symbol: Any, instruction: str) -> None:
    @extending.type_callable(symbol)
    def typing(context: Any) -> Any:
        return lambda first, second=_lanes: _lanes if first == second == _lanes else None

    @extending.lower_builtin(symbol, types.VarArg(_lanes))
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.invert, "not_")


def _line(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, words: Any, at: Any) -> Any:
    """The 512 bits of a contiguous array that begin at its item `at`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_line(context, builder, signature, arguments), align=4)

    return _lanes(words, types.intp), generate


@intrinsic
def store(typing: Any, words: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _line(context, builder, signature, arguments), align=4)

    return types.void(words, types.intp, _lanes), generate


@intrinsic
def spread(typing: Any, word: Any) -> Any:
    """Every word set to this one. So -1 sets every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, WORDS)(None))

    return _lanes(types.int64), generate


@intrinsic
def opaque(typing: Any, value: Any) -> Any:
    """The value. On ARM, LLVM may not look into it, and so keeps `m & a | ~m & b` as one `bsl`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not is_arm(builder):
            return arguments[0]
        floats = ir.VectorType(ir.DoubleType(), WORDS)  # the fence exists for floats alone
        name = f"llvm.arithmetic.fence.v{WORDS}f64"
        fence = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(floats, [floats]), name
        )
        fenced = builder.call(fence, [builder.bitcast(arguments[0], floats)])
        return builder.bitcast(fenced, _VECTOR)

    return _lanes(_lanes), generate


@intrinsic
def count(typing: Any, value: Any) -> Any:
    """How many lanes are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        each = _call(builder, f"llvm.ctpop.v{WORDS}i64", _VECTOR, arguments[0])
        return _call(builder, f"llvm.vector.reduce.add.v{WORDS}i64", _WORD, each)

    return types.int64(_lanes), generate


@intrinsic
def occupied(typing: Any, value: Any) -> Any:
    """A bit for each word in which some lane is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.icmp_unsigned("!=", arguments[0], _VECTOR(None))
        return builder.zext(builder.bitcast(words, ir.IntType(WORDS)), _WORD)

    return types.int64(_lanes), generate


def _call(builder: Any, name: str, result: Any, vector: Any) -> Any:
    kind = ir.FunctionType(result, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])
