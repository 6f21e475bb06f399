"""A vector instruction that numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def add_four(typing: Any, sums: Any, at: Any, values: Any, row: Any) -> Any:
    """`sums[at] += values[row]` in one store, for C arrays of four doubles and of four floats."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def row_of(place: int, number: Any) -> Any:
            array = context.make_array(signature.args[place])(context, builder, given[place])
            rows = builder.bitcast(array.data, ir.VectorType(number, 4).as_pointer())
            return builder.gep(rows, [given[place + 1]])

        total, added = row_of(0, ir.DoubleType()), row_of(2, ir.FloatType())
        widened = builder.fpext(builder.load(added, align=4), ir.VectorType(ir.DoubleType(), 4))
        builder.store(builder.fadd(builder.load(total, align=8), widened), total, align=8)

    return types.void(
        types.float64[:, ::1], types.int64, types.float32[:, ::1], types.int64
    ), generate
