"""From a geometry id to its entry, and from an entry's buffers to arrays."""

from treadle.compiler.definitions import intrinsic
from treadle.compiler.places import index_array
from treadle.compiler.values import Array
from treadle.geometry.table import SLOT_BITS
from treadle.types.annotations import canonical
from treadle.types.api import int32, int64, struct, uint64
from treadle.types.layout import layout_of
from treadle.types.patterns import ArrayType


@struct
class Buffer:
    address: uint64
    stride: int64
    length: int32


@intrinsic
def _entry(scope, table, id):
    """The entry of an id in a `Table`. Any other number is a fault."""
    builder, entries = scope.builder, scope.ambient(table.thing)
    slot = builder.cast(builder.apply("and", id, builder.constant((1 << SLOT_BITS) - 1, uint64)), int32)
    last = builder.apply("sub", entries.shape[0], builder.constant(1, int32))
    entry = index_array(scope, entries, [builder.apply("min", slot, last)]).read()
    live = builder.apply(
        "and", builder.apply("eq", entry.members["id"], id), builder.apply("ne", id, builder.constant(0, uint64))
    )
    builder.check(live, f"{{}} is not the id of a {table.thing.kind} that is alive on this device", id)
    return entry


@intrinsic
def _packed(scope, buffer, dtype):
    """A buffer that the library made, and so has no gaps, as an array."""
    kind, members = canonical(dtype.thing), buffer.members
    stride = scope.builder.constant(layout_of(kind).size, int64)
    return Array(ArrayType(kind, 1), members["address"], [stride], [members["length"]], "the geometry's own data")


@intrinsic
def _borrowed(scope, buffer, dtype, name):
    """A buffer that the user gave, as a read-only array."""
    kind, members = ArrayType(canonical(dtype.thing), 1), buffer.members
    return Array(kind, members["address"], [members["stride"]], [members["length"]], name.thing, read_only=True)
