"""Processor instructions that Numba has no words for. They can be called from kernels only.

`Lanes` are 64 single-precision numbers that stay in vector registers; LLVM splits them into the
vectors that the processor has. A set of lanes is an integer with one bit a lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_UNARY = ir.FunctionType(_VECTOR, [_VECTOR])


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define_operator(symbol: Callable[..., Any], opcode: str) -> None:
    """Let an arithmetic operator work lane by lane."""
    type_callable(symbol)(lambda _: lambda left, right: _LANES if left == right == _LANES else None)
    implement = lower_builtin(symbol, _LANES, _LANES)
    implement(lambda _, builder, __, pair: getattr(builder, opcode)(*pair))


_define_operator(operator.add, "fadd")
_define_operator(operator.mul, "fmul")


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of an LLVM builder and values callable. Arrays arrive as pointers."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = []
            for place, kind in enumerate(signature.args[0]):
                value = builder.extract_value(packed[0], place)
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value).data
                values.append(value)
            return emit(builder, *values)

        def typed(_: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__ = emit.__name__
        return intrinsic(typed)

    return define


def _repeated(builder: Any, number: Any) -> Any:
    if number.type != _VECTOR.element:
        number = builder.fptrunc(number, _VECTOR.element)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _compared(builder: Any, relation: str, lanes: Any, limit: Any) -> Any:
    holds = builder.fcmp_ordered(relation, lanes, _repeated(builder, limit))
    return builder.bitcast(holds, ir.IntType(LANES))


@_instruction(_LANES)
def repeat(builder: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return _repeated(builder, number)


@_instruction(_LANES)
def repeat_at(builder: Any, singles: Any, place: Any) -> Any:
    """Put `singles[place]` in every lane."""
    return _repeated(builder, builder.load(builder.gep(singles, [place])))


@_instruction(_LANES)
def load(builder: Any, singles: Any, start: Any) -> Any:
    """Read 64 numbers from `start` on, with no check of bounds."""
    address = builder.bitcast(builder.gep(singles, [start]), _VECTOR.as_pointer())
    return builder.load(address, align=4)


@_instruction(_LANES)
def over_root(builder: Any, first: Any, second: Any) -> Any:
    """Divide by the square root of `second`."""
    root = builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f32", fnty=_UNARY)
    return builder.fdiv(first, builder.call(root, [second]))


@_instruction(types.float32)
def total_of(builder: Any, lanes: Any) -> Any:
    """Sum the lanes in halves, so that every processor gives the same sum."""
    while (half := lanes.type.count // 2) >= 1:
        kind = ir.VectorType(ir.IntType(32), half)
        halves = (kind(list(range(start, start + half))) for start in (0, half))
        lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, part) for part in halves))
    return builder.extract_element(lanes, ir.IntType(32)(0))


@_instruction(_LANES)
def only(builder: Any, lanes: Any, chosen: Any) -> Any:
    """Set all but the chosen lanes to 0."""
    mask = builder.bitcast(chosen, ir.VectorType(ir.IntType(1), LANES))
    return builder.select(mask, lanes, _VECTOR(None))


@_instruction(_LANES)
def add_squared_gap(builder: Any, total: Any, first: Any, second: Any) -> Any:
    """Add the square of `first` − `second` to `total`."""
    gap = builder.fsub(first, second)
    return builder.fadd(total, builder.fmul(gap, gap, flags=["contract"]), flags=["contract"])


@_instruction(_LANES)
def clip(builder: Any, lanes: Any, low: Any, high: Any) -> Any:
    """Limit each lane to the range from `low` to `high`."""
    lanes = builder.select(builder.fcmp_ordered(">", lanes, low), lanes, low)
    return builder.select(builder.fcmp_ordered("<", lanes, high), lanes, high)


@_instruction(types.int64)
def above(builder: Any, lanes: Any, limit: Any) -> Any:
    """Find the set of lanes above a number."""
    return _compared(builder, ">", lanes, limit)


@_instruction(types.int64)
def below(builder: Any, lanes: Any, limit: Any) -> Any:
    """Find the set of lanes below a number."""
    return _compared(builder, "<", lanes, limit)


@_instruction(types.int64)
def first_lane(builder: Any, lanes: Any) -> Any:
    """Find the lowest lane of a set."""
    return builder.cttz(lanes, ir.IntType(1)(0))


@_instruction(types.int64)
def lane_count(builder: Any, lanes: Any) -> Any:
    """Count the lanes of a set."""
    return builder.ctpop(lanes)


@_instruction(types.boolean)
def replace_if(builder: Any, numbers: Any, place: Any, old: Any, new: Any) -> Any:
    """Set `numbers[place]` to `new` if it is `old`, atomically, and say whether it was."""
    exchange = builder.cmpxchg(builder.gep(numbers, [place]), old, new, "seq_cst")
    return builder.extract_value(exchange, 1)
