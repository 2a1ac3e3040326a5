"""From a geometry id to its entry, and from an entry's buffers to arrays."""

from typing import Annotated, Any

from treadle.frontend.definitions import intrinsic
from treadle.frontend.places import index_array
from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Composite, Literal, Operand, Record, Static, as_value, assemble, flatten
from treadle.ir.codes import Code
from treadle.ir.program import Access, Axis, Op, Region, Value
from treadle.spatial.table import SLOT_BITS
from treadle.types.annotations import canonical
from treadle.types.api import int32, int64, struct, uint32, uint64
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType


@struct
class Buffer:
    address: uint64
    stride: int64
    length: int32


@intrinsic
def _entry(scope: Scope, table: Static, id: Value) -> Operand:
    """The entry of an id in a `Table`. Any other number is a fault."""
    builder, entries = scope.builder, scope.ambient(table.thing)
    slot = builder.cast(builder.apply(Code.AND, id, builder.constant((1 << SLOT_BITS) - 1, uint64)), int32)
    last = builder.apply(Code.SUB, entries.shape[0], builder.constant(1, int32))
    entry = index_array(scope, entries, [builder.apply(Code.MIN, slot, last)]).read()
    assert isinstance(entry, Record)
    live = builder.apply(
        Code.AND,
        builder.apply(Code.EQ, as_value(entry.members["id"]), id),
        builder.apply(Code.NE, id, builder.constant(0, uint64)),
    )
    builder.check(live, f"{{}} is not the id of a {table.thing.kind} that is alive on this device", id)
    return entry


def _load(scope: Scope, name: str, kind: Any, address: Value, axis: Axis, fits: Value, region: Region = "") -> Operand:
    """In an array that `fits` in 2 GiB, 32-bit offsets halve the number of gathers."""
    layout = layout_of(kind)

    def load(small: bool) -> Operand:
        access = Access(name, 1, 1, layout.offsets, whole=True, small=small, region=region)
        return assemble(kind, iter(scope.builder.memory(Code.LOAD, access, address, [axis], (), layout.scalars)))

    return scope.choose(fits, lambda: load(True), lambda: load(False))


@intrinsic
def _read(scope: Scope, buffer: Record, dtype: Static, index: Operand) -> Operand:
    """An element of a buffer that the library made."""
    builder, kind, length = scope.builder, canonical(dtype.thing), as_value(buffer.members["length"])
    size = layout_of(kind).size
    axis = Axis(scope.settle(index), length, builder.constant(size, int64))
    fits = builder.apply(Code.LE, length, builder.constant((2**31 - 1) // size, int32))
    return _load(
        scope, "the geometry's own data", kind, as_value(buffer.members["address"]), axis, fits, region="structure"
    )


@intrinsic
def _fetch(scope: Scope, values: Array, index: Operand) -> Operand:
    """`values[index]`, but loaded by rows even in a long kernel, which is quicker to run and slower to compile."""
    assert not values.leading
    builder, length, stride = scope.builder, values.shape[0], values.strides[0]
    span = builder.apply(Code.MUL, builder.cast(length, int64), builder.apply(Code.ABS, stride))
    fits = builder.apply(Code.LT, span, builder.constant(2**31, int64))
    return _load(scope, values.name, values.type.dtype, values.data, Axis(scope.settle(index), length, stride), fits)


@intrinsic
def _store_floats(scope: Scope, values: Array, index: Operand, value: Operand, count: Literal) -> None:
    """The first `count` numbers of an element that is all `float32`, two at a time, which halves a scatter's work."""
    assert not values.leading
    builder, numbers = scope.builder, flatten(scope.builder, value)[: int(count.number)]
    words = [builder.cast(builder.apply(Code.BITCAST, number, to=uint32), uint64) for number in numbers]
    highs = [builder.apply(Code.SHL, word, builder.constant(32, uint64)) for word in words[1::2]]
    pairs = [builder.apply(Code.OR, low, high) for low, high in zip(words[::2], highs, strict=True)]
    access = Access(values.name, 1, 1, tuple(range(0, 8 * len(pairs), 8)))
    builder.memory(
        Code.STORE, access, values.data, [Axis(scope.settle(index), values.shape[0], values.strides[0])], pairs
    )


@intrinsic
def _borrowed(scope: Scope, buffer: Record, dtype: Static, name: Static) -> Operand:
    """A buffer that the user gave, as a read-only array."""
    kind, members = ArrayType(canonical(dtype.thing), 1), buffer.members
    return Array(
        kind,
        as_value(members["address"]),
        [as_value(members["stride"])],
        [as_value(members["length"])],
        name.thing,
        read_only=True,
    )


def _at_byte(
    scope: Scope, buffer: Record, kind: Any, byte: Operand, region: Region
) -> tuple[Access, Value, list[Axis]]:
    """Where a value lies in a buffer of bytes, which is never as long as 2 GiB."""
    builder, layout = scope.builder, layout_of(kind)
    room = builder.apply(Code.SUB, as_value(buffer.members["length"]), builder.constant(layout.size - 1, int32))
    access = Access("the geometry's own data", 1, 1, layout.offsets, small=True, region=region)
    return access, as_value(buffer.members["address"]), [Axis(scope.settle(byte), room, builder.constant(1, int64))]


def _load_at_byte(scope: Scope, buffer: Record, dtype: Static, byte: Operand, region: Region) -> Operand:
    kind = canonical(dtype.thing)
    values = scope.builder.memory(Code.LOAD, *_at_byte(scope, buffer, kind, byte, region), (), layout_of(kind).scalars)
    return assemble(kind, iter(values))


@intrinsic
def _read_voxel(scope: Scope, buffer: Record, dtype: Static, byte: Operand) -> Operand:
    return _load_at_byte(scope, buffer, dtype, byte, "voxels")


@intrinsic
def _read_topology(scope: Scope, buffer: Record, dtype: Static, byte: Operand) -> Operand:
    return _load_at_byte(scope, buffer, dtype, byte, "structure")


@intrinsic
def _write_voxel(scope: Scope, buffer: Record, byte: Operand, value: Value | Composite) -> None:
    scope.builder.memory(
        Code.STORE, *_at_byte(scope, buffer, value.type, byte, "voxels"), flatten(scope.builder, value)
    )


@intrinsic
def _note_tree_shape(scope: Scope) -> None:
    """Mark the kernel as one whose results may depend on the shape of a mesh's tree."""
    scope.builder.sees_tree_shape = True


@intrinsic
def _least_among_lanes(scope: Scope, number: Annotated[Value, int]) -> Operand:
    """The least of an integer among the threads that happen to run together, which may be this one alone."""
    return scope.builder.append(Op(Code.LEAST, (number,), scope.builder.site), (number.type,))[0]
