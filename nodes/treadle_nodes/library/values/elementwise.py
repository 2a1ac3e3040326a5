"""A formula over single values and arrays, as one kernel that is written for their types."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle.hosting import load_source
from treadle_nodes.library.values.operands import Operand, leading
from treadle_ogn import Context, Inputs
from treadle_ogn.toolkit import element_type

MOST_LAUNCH_AXES = 4


class Formula(NamedTuple):
    """`code` is an expression or a function's body, over the operands' names. `T` is the type that it works in."""

    code: str
    takes_vectors: bool = False
    """It takes whole vectors, of type `V`, rather than one component at a time. `Wide` is such a vector of doubles."""
    gives_number: bool = False
    joined_by: str = ""
    """For a test: the operator that makes one answer from those of the components."""
    own_types: tuple[str, ...] = ()
    """The operands that are not converted to `T`."""


class _Form(NamedTuple):
    name: str
    dtype: Any
    is_array: bool


class Calculation(NamedTuple):
    """A formula's kernel, for inputs of certain types and shapes."""

    kernel: wp.Kernel
    names: tuple[str, ...]
    shape: tuple[int, ...]
    result_type: Any
    work: np.dtype[Any]

    def run(self, inputs: Inputs, context: Context) -> Any:
        """The result as a wire carries it."""
        arguments, shape = [getattr(inputs, name) for name in self.names], self.shape
        if not shape:
            return context.calculate(self.kernel, *arguments)[0]
        if len(shape) > MOST_LAUNCH_AXES:
            arguments = [x.contiguous().flatten() if isinstance(x, wp.array) else x for x in arguments]
            shape = (math.prod(shape),)
        result = context.empty(shape, self.result_type)
        context.run(self.kernel, shape, *arguments, result)
        return result if shape == self.shape else result.reshape(self.shape)


def kept(inputs: Inputs, names: str, context: Context, make: Callable[[Inputs], Calculation]) -> Calculation:
    """`make(inputs)`, which is called again only if the operation or the kinds of these inputs change."""
    kinds = [inputs.operation, *(_kind(getattr(inputs, name)) for name in names)]
    return context.cached("calculation", (), lambda: make(inputs), kinds)


def _kind(value: Any) -> object:
    """All of a value that can decide a type or a shape. For an integer, that is which types can hold it."""
    if type(value) is int:
        return value < 0, max(value, ~value).bit_length()
    if type(value) is tuple:
        return list(map(_kind, value))
    return (value.dtype, value.shape) if isinstance(value, wp.array) else type(value)


def prepare(
    formula: Formula, operands: Sequence[Operand], work: np.dtype[Any], fixed: tuple[str, ...] = ()
) -> Calculation:
    """`fixed` names further inputs for the formula, which stay doubles."""
    longest, widest = leading(operands)
    shape = longest.values.shape[: longest.rank]
    scalar = np.dtype(bool) if formula.joined_by else work
    element = () if formula.joined_by or formula.gives_number else widest.element_shape
    alike = (x.dtype for x in operands if x.dtype and (x.values.dtype, x.element_shape) == (scalar, element))
    result_type = next(alike, None) or element_type(scalar, element)
    forms = tuple(
        _Form(x.name, x.dtype or element_type(x.values.dtype if x.rank else work, x.element_shape), bool(x.rank))
        for x in operands
    )
    rank = len(shape) if len(shape) <= MOST_LAUNCH_AXES else 1
    kernel = _kernel(formula, forms, fixed, element_type(work, ()), widest.element_shape, result_type, rank)
    return Calculation(kernel, (*(each.name for each in operands), *fixed), shape, result_type, work)


@lru_cache(maxsize=1024)
def _kernel(
    formula: Formula,
    forms: tuple[_Form, ...],
    fixed: tuple[str, ...],
    work: Any,
    element: tuple[int, ...],
    result: Any,
    rank: int,
) -> wp.Kernel:
    names = {"Any": Any, "T": work, "Result": result, "Results": wp.array(dtype=result, ndim=rank or 1)}
    names |= {f"_{x.name}": wp.array(dtype=x.dtype, ndim=rank) if x.is_array else x.dtype for x in forms}
    index = ", ".join(f"i{axis}" for axis in range(rank or 1))
    places = list(product(*map(range, element)))

    def component(form: _Form, place: tuple[int, ...]) -> str:
        value = f"{form.name}[{index}]" if form.is_array else form.name
        value += str(list(place)) if wp.types.type_is_composite(form.dtype) else ""
        return value if form.name in formula.own_types else f"T({value})"

    def call(arguments: list[str]) -> str:
        return f"formula({', '.join([*arguments, *fixed])})"

    if formula.takes_vectors:
        names |= {"V": wp.types.vector(len(places), work), "Wide": wp.types.vector(len(places), wp.float64)}
        value = call([f"V({', '.join(component(form, place) for place in places)})" for form in forms])
        parts = ["value"] if formula.gives_number else [f"value{list(place)}" for place in places]
    else:
        value, parts = "0", [call([component(form, place) for form in forms]) for place in places]
    body = formula.code if "return" in formula.code else f"return {formula.code}"
    doubles = [f"{name}: wp.float64" for name in fixed]
    separator = f" {formula.joined_by} " if formula.joined_by else ", "
    lines = [
        "@wp.func",
        f"def formula({', '.join([*(f'{x.name}: Any' for x in forms), *doubles])}):",
        *(f"    {line}" for line in body.split("\n")),
        "@wp.kernel",
        f"def compute({', '.join([*(f'{x.name}: _{x.name}' for x in forms), *doubles])}, results: Results):",
        f"    {index} = wp.tid()",
        f"    value = {value}",
        f"    results[{index}] = Result({separator.join(parts)})",
    ]
    kernel: wp.Kernel = load_source("\n".join(lines), filename="formula", names=names)["compute"]
    return kernel
