"""Arrays as rows and columns. Every column is a view: nothing is copied to show it."""

import ast
import csv
import io
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from treadle import TreadleError

Rows = NDArray[np.intp]

CHUNK = 1 << 18
HISTOGRAM_BINS = 48
MAX_COMPONENTS = 4096  # Of one array, in the table. An export has them all.
CSV_CELLS_AT_ONCE = 8192


@dataclass(frozen=True)
class Statistics:
    """Of a column's finite values, beside counts of the others."""

    nan_count: int
    infinite_count: int
    minimum: float | None = None
    maximum: float | None = None
    mean: float | None = None
    histogram: tuple[int, ...] = ()


class Sheet:
    first_row = 0  # Of the arrays, among `row_count`. Only a Page holds less than all.

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """The arrays' first axes are the rows, and must be equally long."""
        self.arrays = dict(arrays)
        self.row_count = min((len(array) for array in arrays.values()), default=0)
        self.columns: dict[str, NDArray[Any]] = {
            label: np.moveaxis(array, 0, -1)[component]
            for name, array in arrays.items()
            for label, component in islice(_components(name, array), MAX_COMPONENTS)
        }

    def select(self, condition: str, sort_by: str | None = None, descending: bool = False) -> Rows | None:
        """The rows that meet `condition`, in order; None stands for all rows as they lie. NaN sorts last."""
        rows = np.flatnonzero(_Filter(self).mask(condition)) if condition.strip() else None
        if sort_by not in self.columns:
            return rows
        column = self.columns[sort_by]
        keys = column if rows is None else column[rows]
        if keys.dtype.hasobject:
            keys = np.unique(keys, return_inverse=True)[1]
        if descending:
            keys = -keys if keys.dtype.kind == "f" else ~keys
        order = np.argsort(keys, kind="stable")
        return order if rows is None else rows[order]

    def statistics(self, name: str, rows: Rows | None = None) -> Statistics | None:
        """None for a column of text."""
        if (column := self.columns[name]).dtype.hasobject:
            return None
        count = self.row_count if rows is None else len(rows)
        parts = [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]

        def chunk(part: slice) -> NDArray[np.float64]:
            return (column[part] if rows is None else column[rows[part]]).astype(np.float64)

        scale = 2.0 ** -count.bit_length()  # Exact, and keeps the sum of huge values finite.
        nans, finite_count, mean, low, high = 0, 0, 0.0, np.inf, -np.inf
        for values in map(chunk, parts):
            nans += int(np.isnan(values).sum())
            finite = values[np.isfinite(values)]
            finite_count += len(finite)
            mean += float((finite * scale).sum())
            low, high = float(finite.min(initial=low)), float(finite.max(initial=high))
        if not finite_count:
            return Statistics(nans, count - nans)
        histogram = np.zeros(HISTOGRAM_BINS, dtype=np.int64)
        half_span = high / 2 - low / 2
        for values in map(chunk, parts):
            finite = values[np.isfinite(values)]
            shares = (finite / 2 - low / 2) / half_span if half_span else np.full(len(finite), 0.5)
            bins = np.minimum((shares * HISTOGRAM_BINS).astype(np.intp), HISTOGRAM_BINS - 1)
            histogram += np.bincount(bins, minlength=HISTOGRAM_BINS)
        mean /= scale * finite_count
        return Statistics(nans, count - nans - finite_count, low, high, mean, tuple(histogram.tolist()))

    def write_csv(self, file: IO[bytes], rows: Rows | None = None) -> None:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text)
        labels = [label for name, array in self.arrays.items() for label, _ in _components(name, array)]
        writer.writerow(["index", *map(as_cell_text, labels)])
        rows = np.arange(self.row_count) if rows is None else rows
        step = max(1, CSV_CELLS_AT_ONCE // (len(labels) + 1))
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            blocks = [part, *(array[part] for array in self.arrays.values())]
            blocks = [np.array([*map(as_cell_text, each)]) if each.dtype.hasobject else each for each in blocks]
            writer.writerows(np.hstack([block.reshape(len(part), -1).astype(str) for block in blocks]).tolist())
        text.detach()

    def write_npy(self, file: IO[bytes], rows: Rows | None = None) -> None:
        """One array as it is; several as one structured array, with a field for each."""
        arrays = {name: each.astype(str) if each.dtype.hasobject else each for name, each in self.arrays.items()}
        if len(arrays) == 1:
            (whole,) = arrays.values()
        else:
            whole = np.empty(self.row_count, [(name, a.dtype, a.shape[1:]) for name, a in arrays.items()])
            for name, array in arrays.items():
                whole[name] = array
        np.save(file, whole if rows is None else whole[rows], allow_pickle=False)


class Page(Sheet):
    """Some consecutive rows of arrays that lie on a GPU. It can be shown, but not searched or summed up."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], first_row: int, row_count: int) -> None:
        super().__init__(arrays)
        self.first_row, self.row_count = first_row, row_count


def _components(name: str, array: NDArray[Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The label and the index of each number in a row."""
    for component in np.ndindex(array.shape[1:]):
        if len(component) == 1 and array.shape[1] <= 4:
            yield f"{name}.{'xyzw'[component[0]]}", component
        else:
            yield name + (f"[{','.join(map(str, component))}]" if component else ""), component


def as_cell_text(text: str) -> str:
    """Spreadsheets run a cell that starts like a formula; an apostrophe keeps it text."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def format_number(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"abs": np.abs, "isnan": np.isnan, "isinf": np.isinf}


class _Filter:
    """Evaluates a condition such as `points.y > 0 and isnan(heat)` over whole columns."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    def mask(self, condition: str) -> NDArray[np.bool_]:
        try:
            with np.errstate(all="ignore"):
                result = self._value(ast.parse(condition.strip(), mode="eval").body)
            return np.broadcast_to(np.asarray(result, dtype=bool), self._sheet.row_count)
        except (SyntaxError, KeyError, TypeError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            example = next(iter(self._sheet.columns), "index")
            raise TreadleError(f"write the filter as a condition, such as: {example} > 0 and index < 100") from error

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as op], comparators=[ast.Constant(str() as text)]):
                column = self._value(left)
                if not getattr(column, "dtype", np.dtype(int)).hasobject:
                    raise TypeError(text)
                return _OPERATORS[type(op)](column, text)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._column(ast.unparse(node).replace(" ", ""))
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](self._value(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.BoolOp(op=op, values=operands):
                return reduce(_OPERATORS[type(op)], map(self._value, operands))
            case ast.Compare(left=left, ops=ops, comparators=others):
                sides = [self._value(side) for side in (left, *others)]
                return reduce(np.logical_and, (_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops)))
            case ast.Call(func=ast.Name(id="isnan" | "isinf" as test), args=[ast.Name(id=name)], keywords=[]) if (
                name in self._sheet.arrays
            ):  # True where any component is.
                found = _FUNCTIONS[test](self._sheet.arrays[name])
                return found.any(axis=tuple(range(1, found.ndim)))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
                return _FUNCTIONS[name](self._value(argument))
        raise ValueError(node)

    def _number(self, node: ast.expr) -> Any:
        if np.asarray(value := self._value(node)).dtype.hasobject and np.ndim(value):  # Text times 1e9 is long.
            raise TypeError(node)
        return value

    def _column(self, name: str) -> NDArray[Any]:
        if name in self._sheet.columns:
            return self._sheet.columns[name]
        if name == "index":
            return np.arange(self._sheet.row_count)
        raise TreadleError(f"there is no column `{name}`; there are: index, {', '.join([*self._sheet.columns][:12])}")
