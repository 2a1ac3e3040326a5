"""What the text shows of an index: whether it is that of a point, a face or a curve."""

import ast
import weakref
from collections.abc import Iterable
from typing import NamedTuple

from treadle_ogn.geometry.domains import CHAIN_KINDS
from treadle_ogn.launching.wrangling.reading import Reading
from treadle_ogn.launching.wrangling.scene import MAIN
from treadle_ogn.launching.wrangling.words import ALIASES

_MADE = {"add_point": "point", "add_face": "face", "add_curve": "curve"}
_LISTED = {
    "point_faces": "face",
    **dict.fromkeys(("neighbours", "face_points", "curve_points", "near", "nearest"), "point"),
}
_PASSED_ON = ("int", "min", "max", "clamp", "abs", "range", "reversed", "randi")


class Clue(NamedTuple):
    domain: str
    is_sure: bool = False
    """It is an index of that domain as it came, with no arithmetic that could have made it another's."""


class IndexDomains:
    """It must be shown each expression before that is rewritten."""

    def __init__(self, rewriter: Reading) -> None:
        self._rewriter = weakref.proxy(rewriter)  # A circle would keep the scene's arrays until a collection.
        self._variables: dict[str, Clue | None] = {}

    def note(self, target: ast.expr, value: ast.expr, is_update: bool = False) -> None:
        """`target` is given `value`, or each of its items in turn."""
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values):
                for pair in zip(targets, values, strict=False):
                    self.note(*pair)
            case ast.Name(name), _:
                clue = self._first_of([target, value]) if is_update else self.of(value)
                is_alike = self._variables.get(name, clue) == clue
                self._variables[name] = clue if is_alike else clue and Clue(clue.domain)

    def of(self, index: ast.expr) -> Clue | None:
        """For an index, or a list of them."""
        rewriter, domain = self._rewriter, self._rewriter.scene.domain
        match index:
            case ast.Name("index" | "count" as word) if rewriter.word(index):
                return None if domain == "whole" else Clue(domain, word == "index")
            case ast.Name(variable):
                return self._variables.get(variable)
            case ast.Call(ast.Name(word)) if word in _MADE.keys() - rewriter.defined:
                return Clue(_MADE[word], True)
            case ast.Call(ast.Name(word), [source, *_]) if word in _LISTED.keys() - rewriter.defined:
                return Clue(_LISTED[word], rewriter.geometry_port(source) == MAIN)
            case ast.Call(ast.Name("len"), [ast.Attribute(source, name)]) if rewriter.geometry_port(source) == MAIN:
                geometry, name = rewriter.scene.geometry(), ALIASES.get(name, name)
                return Clue(geometry.domain(name)) if name in geometry and geometry.domain(name) != "whole" else None
            case ast.Call(ast.Name(word) | ast.Attribute(attr=word), arguments) if word in (*_PASSED_ON, "where"):
                return self._first_of(arguments[word == "where" :])
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                return self._first_of([left, right])
            case ast.Tuple(items):
                return self._first_of(items)
            case ast.Subscript(items):
                return self.of(items)
            case ast.Attribute(attr=name) if any(name == kind.indices for kind in CHAIN_KINDS):
                return Clue("point")
            case ast.Attribute(owner, "face") if ast.unparse(owner) != "this" and not rewriter.word(owner):
                return Clue("face")
        return None

    def _first_of(self, parts: Iterable[ast.expr]) -> Clue | None:
        return next((Clue(clue.domain) for part in parts if (clue := self.of(part))), None)
