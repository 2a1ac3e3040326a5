"""What a node's inputs read from its geometry: on which domain, and whether through its instances."""

from collections.abc import Collection

import treadle as wp
from treadle_ogn.geometry.adapting import adapt
from treadle_ogn.geometry.bundle import Bundle, nested_bundles
from treadle_ogn.geometry.domains import DOMAINS, STRUCTURE
from treadle_ogn.geometry.placing import realized
from treadle_ogn.geometry.topology import topology_of


def seen_through(geometry: Bundle, names: Collection[str]) -> Bundle:
    """The geometry, realized if its instances hold any of these attributes."""
    bundles = nested_bundles(geometry)
    holders = [*bundles[:-1], *(group.attributes for each in bundles for group in each.instances)]
    return realized(geometry) if any(name in each for each in holders for name in names) else geometry


def launch_domain(geometry: Bundle, over: str | None, size: int) -> str | None:
    """That of the attribute that a launch runs `over`, or else the first with an element for each thread."""
    domain = geometry.domain(over) if over else next((x for x in DOMAINS if geometry.count(x) == size), "whole")
    return None if domain == "whole" else domain


def domain_length(geometry: Bundle, domain: str) -> int:
    """Also where no attribute gives it."""
    if domain == "whole":
        return 1
    return geometry.count(domain) or (
        0 if domain == "point" else topology_of(geometry, "inputs.geometry").sizes[domain]
    )


def is_elsewhere(geometry: Bundle, name: str, domain: str, is_certain: bool) -> bool:
    """Whether a thread of that domain needs the attribute adapted. If it is only a guess, a length that fits wins."""
    source, length = geometry.domain(name), len(geometry._arrays[name])
    if source == domain or name in STRUCTURE or (source == "whole" and length != 1):
        return False
    return length > 0 and (is_certain or length != geometry.count(domain))


class Adaptations:
    """One node's adapted attributes, each kept while it and the faces and curves stay the same."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[object, object, wp.array]] = {}

    def get(self, geometry: Bundle, name: str, domain: str) -> wp.array:
        sources = [geometry._arrays.get(each) for each in (name, *STRUCTURE)]
        key = (domain, geometry.domain(name), geometry.count("point"), *map(id, sources))
        if name not in self._kept or self._kept[name][0] != key:
            self._kept[name] = key, sources, adapt(geometry, name, domain, f"inputs.{name}")
        return self._kept[name][2]
