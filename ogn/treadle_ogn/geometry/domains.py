"""The table of domains: the points, each kind of chain over them with its vertices, and the whole."""

from typing import NamedTuple

from treadle_ogn.base.errors import GraphError, brief


class ChainKind(NamedTuple):
    """Faces or curves. Each is a run of vertices, and each vertex names a point."""

    domain: str
    vertex_domain: str
    vertices: str
    """What messages call them."""
    counts: str
    indices: str
    is_closed: bool


FACES = ChainKind("face", "corner", "corners", "faceVertexCounts", "faceVertexIndices", is_closed=True)
CURVES = ChainKind("curve", "curveVertex", "vertices", "curveVertexCounts", "curveVertexIndices", is_closed=False)
CHAIN_KINDS = (FACES, CURVES)

DOMAINS = ("point", *(domain for kind in CHAIN_KINDS for domain in (kind.domain, kind.vertex_domain)), "whole")
STRUCTURE = {
    name: domain
    for kind in CHAIN_KINDS
    for name, domain in ((kind.counts, kind.domain), (kind.indices, kind.vertex_domain))
}
"""The attributes that say what the faces and curves are, each with its domain."""


def check_domain(domain: object) -> str:
    """`domain`, which must be one of DOMAINS."""
    if domain not in DOMAINS:
        raise GraphError(f"unknown domain {brief(domain)}", hint=f"choose from {', '.join(DOMAINS)}")
    return str(domain)
