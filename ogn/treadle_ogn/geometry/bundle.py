"""Bundles: immutable sets of named arrays, each on a domain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import treadle as wp
from treadle_ogn.base.errors import GraphError, brief, suggest
from treadle_ogn.geometry.arrays import frozen_array

DOMAINS = ("point", "face", "corner", "whole")
_USUAL_DOMAINS = {"faceVertexCounts": "face", "faceVertexIndices": "corner"}


def check_domain(domain: object) -> str:
    """`domain`, which must be one of DOMAINS."""
    if domain not in DOMAINS:
        raise GraphError(f"unknown domain {brief(domain)}", hint=f"choose from {', '.join(DOMAINS)}")
    return str(domain)


class Bundle(Mapping[str, wp.array]):
    """Read-only arrays by name. All attributes of the point, face or corner domain have one length.

    Arrays, Treadle's or NumPy's, are not copied: do not change them afterwards. A NumPy array of shape (n, 2..4)
    holds vectors. An attribute that `domains` leaves out is on the point domain, except for `faceVertexCounts`
    (face) and `faceVertexIndices` (corner).
    """

    __slots__ = ("_arrays", "_counts", "_device", "_domains")

    def __init__(self, attributes: Mapping[str, Any] | None = None, domains: Mapping[str, str] | None = None) -> None:
        self._arrays: dict[str, wp.array] = {}
        self._domains: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._device: wp.Device | None = None
        for name, values in (attributes or {}).items():
            self._put(name, values, (domains or {}).get(name))

    def __getitem__(self, name: str) -> wp.array:
        return self._arrays[name] if self._device is None else self._arrays[name].to(self._device)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        arrays = self._arrays.items()
        return f"Bundle({', '.join(f'{name}: {len(a)} on {self._domains[name]}' for name, a in arrays)})"

    def domain(self, name: str) -> str:
        """The domain of an attribute: point, face, corner or whole."""
        if name not in self._domains:
            raise GraphError(f"the geometry has no attribute {brief(name)}", hint=suggest(name, self))
        return self._domains[name]

    def count(self, domain: str) -> int | None:
        """How many points, faces or corners there are; None where no attribute says."""
        return self._counts.get(check_domain(domain))

    def with_attribute(self, name: str, values: Any, domain: str | None = None) -> Bundle:
        """A bundle with one attribute added or replaced, which shares all the others."""
        bundle = Bundle.__new__(Bundle)
        bundle._device = self._device
        bundle._arrays = arrays = self._arrays.copy()
        if (
            type(values) is wp.array
            and type(name) is str
            and name in arrays
            and values._read_only
            and values.shape == arrays[name].shape
            and self._domains[name] == (domain or _USUAL_DOMAINS.get(name, "point"))
        ):
            arrays[name], bundle._domains, bundle._counts = values, self._domains, self._counts
            return bundle
        bundle._domains, bundle._counts = self._domains.copy(), self._counts.copy()
        bundle._put(name, values, domain)
        return bundle

    def without(self, *names: str) -> Bundle:
        """A bundle that shares all attributes but these."""
        kept = Bundle({name: array for name, array in self._arrays.items() if name not in names}, self._domains)
        return kept._read_on(self._device)

    def _read_on(self, device: wp.Device | None) -> Bundle:
        """The same attributes, each crossing to `device` if it is read. With None, they stay where they are."""
        if device is self._device:
            return self
        bundle = Bundle.__new__(Bundle)
        bundle._arrays, bundle._domains, bundle._counts = self._arrays, self._domains, self._counts
        bundle._device = device
        return bundle

    def _put(self, name: str, values: Any, domain: str | None) -> None:
        if not isinstance(name, str) or not name:
            raise GraphError(f"an attribute needs a name, not {brief(name)}")
        domain = check_domain(domain or _USUAL_DOMAINS.get(name, "point"))
        array = frozen_array(values)
        length = array.shape[0]
        if domain != "whole" and self._counts.setdefault(domain, length) != length:
            raise GraphError(
                f"'{name}' has {length} elements, but the geometry has {self._counts[domain]} {domain}s",
                hint='give it one element for each, or another domain ("whole" takes any length)',
            )
        left = self._domains.get(name, domain)
        self._arrays[name], self._domains[name] = array, domain
        if left != domain and left not in self._domains.values():
            self._counts.pop(left, None)
