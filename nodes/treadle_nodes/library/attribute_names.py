"""Attributes that a node's inputs name: one that must be there, a new one, or several by patterns."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from treadle_ogn import Bundle, GraphError
from treadle_ogn.toolkit import STRUCTURE


def named(geometry: Bundle, name: str, key: str) -> str:
    """The domain of an attribute that must be there."""
    try:
        return geometry.domain(name)
    except GraphError as error:
        error.key = key
        raise


def matching(names: Iterable[str], patterns: str) -> list[str]:
    """The names that fit any of some patterns, which spaces or commas part."""
    wanted = patterns.replace(",", " ").split()
    return [name for name in names if any(name == each or fnmatchcase(name, each) for each in wanted)]


def new_name(name: str, key: str = "inputs.name") -> str:
    """The name for a result, which must not take the place of the geometry itself."""
    if not name or name == "points" or name in STRUCTURE:
        raise GraphError(f"'{name}' cannot name the result" if name else "the result needs a name", key=key)
    return name
