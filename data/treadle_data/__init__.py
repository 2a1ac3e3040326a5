"""The example graphs that come with Treadle."""

from importlib.resources import files
from pathlib import Path

__all__ = ["example_names", "example_path"]

_FIRST = "ripple"


def _folder() -> Path:
    # Graphs reach their assets by relative paths, so this must be a real folder, as it is in any installed wheel.
    return Path(str(files(__name__) / "examples"))


def example_names() -> list[str]:
    """The name of every example: `ripple`, then the rest in alphabetical order."""
    return sorted((path.stem for path in _folder().glob("*.treadle")), key=lambda name: (name != _FIRST, name))


def example_path(name: str) -> Path:
    """An example's graph file, which belongs to the installation. Raises ValueError for an unknown name."""
    names = example_names()
    if name not in names:
        raise ValueError(f"there is no example {name!r}; choose from {', '.join(names)}")
    return _folder() / f"{name}.treadle"
