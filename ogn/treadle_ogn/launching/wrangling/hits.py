"""The hits that `closest` and `ray` give, whose members are attributes at a place on the faces."""

import ast
from typing import Any

import treadle as wp
from treadle import hosting
from treadle_ogn.geometry.roles import blends
from treadle_ogn.launching.wrangling import functions
from treadle_ogn.launching.wrangling.layout import Fetch
from treadle_ogn.launching.wrangling.reading import INPUTS, Reading
from treadle_ogn.launching.wrangling.syntax import assign, at, call, dot, function, item, load
from treadle_ogn.launching.wrangling.words import ALIASES

HIT_PREFIX = "a hit on "
_MEMBERS = {"found": wp.bool, "distance": wp.float32, "face": wp.int32}


def hit_makers(rewriter: Reading) -> list[ast.FunctionDef]:
    """For each geometry, a function from a place on it to a hit, with the attributes that the text names."""
    rewriter.inputs, makers = INPUTS, []
    for port, node in rewriter.hit_ports.items():
        label, place = rewriter.label(port), load("place")
        face = item(rewriter.array(f"{label}.$faces", wp.int32, _table(port, "faces")), dot(place, "triangle"))
        kinds, found = dict(_MEMBERS), [assign(dot(load("hit"), "face"), face)]
        for typed in rewriter.members_named:
            if typed not in kinds and (part := _at_hit(rewriter, port, ALIASES.get(typed, typed))):
                kinds[typed] = part[0]
                found += [assign(dot(load("hit"), typed), part[1])] if part[1] else []
        maker = rewriter.known(hosting.make_struct(HIT_PREFIX + label, kinds))
        blank = call(maker, dot(place, "found"), dot(place, "distance"), -1)
        blank.args += [call(rewriter.known(kind)) for kind in list(kinds.values())[len(_MEMBERS) :]]
        body = [assign(load("hit"), blank), ast.If(dot(place, "found"), list(found), []), ast.Return(load("hit"))]
        makers.append(at(node, function(f"$hit {port}", [INPUTS, "place"], body)))
    return makers


def _at_hit(rewriter: Reading, port: str, name: str) -> tuple[Any, ast.expr | None] | None:
    """An attribute's type and its value at `place`. Empty geometry is never hit."""
    holder, label, place = rewriter.scene.holder(port, name), rewriter.label(port), load("place")
    if holder is None:
        return (wp.vec3, None) if name == "normals" and not rewriter.scene.has_faces(port) else None
    array, domain = holder._arrays[name], holder.domain(name)
    if array.ndim != 1 or domain not in ("point", "corner", "face", "whole"):
        return None
    values = rewriter.stored(port, name)
    if domain in ("face", "whole"):
        return array.dtype, item(values, dot(load("hit"), "face") if domain == "face" else ast.Constant(0))
    corners = rewriter.array(f"{label}.$triangle {domain}s", wp.vec3i, _table(port, f"{domain}s"))
    mix = functions.blended if blends(holder, name) else functions.from_nearest_corner
    value = call(rewriter.known(mix), values, corners, place)
    is_normal = name == "normals" and array.dtype is wp.vec3
    return array.dtype, call(rewriter.known(wp.normalize), value) if is_normal else value


def _table(port: str, name: str) -> Fetch:
    return lambda scene: getattr(scene.triangles(port), name)
