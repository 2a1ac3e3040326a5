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
    port: str | None = None
    """The geometry whose index it is, unless arithmetic could have made it another domain's."""

    @property
    def is_sure(self) -> bool:
        """It is an index of the main geometry, as it came."""
        return self.port == MAIN


class IndexDomains:
    """For one function. It must be shown each expression before that is rewritten."""

    def __init__(self, rewriter: Reading) -> None:
        self._rewriter = weakref.proxy(rewriter)  # A circle would keep the scene's arrays until a collection.
        self._variables: dict[str, Clue | None] = {}
        self._hits: dict[str, str | None] = {}

    def note(self, target: ast.expr, value: ast.expr, is_update: bool = False) -> None:
        """`target` is given `value`."""
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values):
                for pair in zip(targets, values, strict=False):
                    self.note(*pair)
            case ast.Name(name), _:
                clue = self._first_of([target, value]) if is_update else self.of(value)
                is_alike = self._variables.get(name, clue) == clue
                self._variables[name] = clue if is_alike else clue and Clue(clue.domain)
                self._hits[name] = self._hit_port(value)

    def note_loop(self, target: ast.expr, items: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self._variables[target.id] = self.of(items)

    def of(self, index: ast.expr) -> Clue | None:
        """For an index, or a list of them."""
        rewriter, scene = self._rewriter, self._rewriter.scene
        match index:
            case ast.Name(variable) if variable in self._variables:
                return self._variables[variable]
            case ast.Name("index") | ast.Call(ast.Name("tid") | ast.Attribute(attr="tid")):
                return Clue(scene.domain, MAIN) if scene.follows_domain and scene.domain != "whole" else None
            case ast.Name("count") | ast.Call(ast.Name("len")):
                return (clue := self._counted(index)) and Clue(clue.domain)
            case ast.Call(ast.Name("range"), [length]) if clue := self._counted(length):
                return clue
            case ast.Call(ast.Name(word)) if word in _MADE.keys() - rewriter.defined:
                return Clue(_MADE[word], MAIN)
            case ast.Call(ast.Name(word), [source, *_]) if word in _LISTED.keys() - rewriter.defined:
                return Clue(_LISTED[word], rewriter.geometry_port(source))
            case ast.Call(ast.Name(word) | ast.Attribute(attr=word), arguments) if word in (*_PASSED_ON, "where"):
                return self._first_of(arguments[word == "where" :])
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                return self._first_of([left, right])
            case ast.Tuple(items):
                return self._first_of(items)
            case ast.Subscript(items):
                return self.of(items)
            case ast.Attribute(owner, name) if any(name == kind.indices for kind in CHAIN_KINDS):
                return Clue("point", rewriter.geometry_port(owner))
            case ast.Attribute(owner, "face") if ast.unparse(owner) != "this" and not rewriter.word(owner):
                return Clue("face", self._hit_port(owner))
        return None

    def _counted(self, length: ast.expr) -> Clue | None:
        """The elements that this is the number of."""
        rewriter, scene = self._rewriter, self._rewriter.scene
        match length:
            case ast.Name("count") if rewriter.word(length) and scene.domain != "whole":
                return Clue(scene.domain, MAIN)
            case ast.Call(ast.Name("len"), [ast.Attribute(source, name)]) if port := rewriter.geometry_port(source):
                geometry, name = scene.geometry(port), ALIASES.get(name, name)
                if name in geometry and geometry.domain(name) != "whole":
                    return Clue(geometry.domain(name), port)
        return None

    def _hit_port(self, hit: ast.expr) -> str | None:
        match hit:
            case ast.Name(variable):
                return self._hits.get(variable)
            case ast.Call(ast.Name("closest" | "ray" as word), [source, *_]) if word not in self._rewriter.defined:
                port: str | None = self._rewriter.geometry_port(source)
                return port
        return None

    def _first_of(self, parts: Iterable[ast.expr]) -> Clue | None:
        return next((Clue(clue.domain) for part in parts if (clue := self.of(part))), None)
