"""Atomic updates of one element of an array. Each gives the element's old value."""

from treadle.frontend.definitions import Function, intrinsic_named
from treadle.frontend.places import Element, index_array
from treadle.frontend.scope import Scope
from treadle.frontend.values import Array, Operand, describe
from treadle.ir.codes import Code

_MANUAL_SECTION = "Arrays"


def _atomic(name: str, combine: Code, doc: str, value_count: int = 1) -> Function:
    @intrinsic_named(name, f"{doc}, atomically, and give its old value.")
    def emit(scope: Scope, arr: Operand, *indices_then_value: Operand) -> Operand:
        if not isinstance(arr, Array):
            scope.fail(f"{name} takes an array first, not {describe(arr)}", f"write wp.{name}(array, index, value)")
        rank = len(arr.shape) or int(len(indices_then_value) > value_count)
        if len(indices_then_value) != rank + value_count:
            wanted = (
                f"{rank} {'index' if rank == 1 else 'indices'} and {'a value' if value_count == 1 else 'two values'}"
            )
            scope.fail(f"after {arr.name}, {name} takes {wanted}", "give one index for each of the array's axes")
        element = index_array(scope, arr, indices_then_value[:rank])
        assert isinstance(element, Element)
        return element.update(combine, *indices_then_value[rank:])

    return emit


atomic_add = _atomic("atomic_add", Code.ADD, "Add a value to an element")
atomic_sub = _atomic("atomic_sub", Code.SUB, "Subtract a value from an element")
atomic_min = _atomic("atomic_min", Code.MIN, "Lower each component of an element to a value's")
atomic_max = _atomic("atomic_max", Code.MAX, "Raise each component of an element to a value's")
atomic_and = _atomic("atomic_and", Code.AND, "Keep only the bits of an element that a value has")
atomic_or = _atomic("atomic_or", Code.OR, "Set a value's bits in an element")
atomic_xor = _atomic("atomic_xor", Code.XOR, "Flip a value's bits in an element")
atomic_exch = _atomic("atomic_exch", Code.EXCHANGE, "Replace an element with a value")
atomic_cas = _atomic("atomic_cas", Code.SWAP_IF, "Replace an element with the second value if it is the first", 2)
