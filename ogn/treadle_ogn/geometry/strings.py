"""String attributes. Each element is the id that a token has in a kernel, and a table gives the ids' texts."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.arrays import Array, frozen_array


@lru_cache(maxsize=4096)
def token_id(token: str) -> int:
    """A token in a kernel: the same number in every process, and zero for the empty token."""
    data = token.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little") if token else 0


class Strings(NamedTuple):
    """The values of a string attribute. An id that `texts` lacks is the empty string."""

    ids: wp.array
    texts: Mapping[int, str]

    @staticmethod
    def of(values: object) -> Strings | None:
        """None unless `values` is a list or a NumPy array of text."""
        if isinstance(values, np.ndarray):
            if values.dtype.kind not in "UOT":
                return None
            values = values.tolist()
        elif not (isinstance(values, list | tuple) and values and isinstance(values[0], str)):
            return None
        if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
            raise GraphError("a string attribute must be a list that holds only text")
        ids = {text: token_id(text) for text in dict.fromkeys(values)}
        array = frozen_array(np.fromiter(map(ids.__getitem__, values), np.uint64, len(values)))
        return Strings(array, {number: str(text) for text, number in ids.items()})

    def decoded(self) -> Array:
        used, places = np.unique(self.ids.numpy(), return_inverse=True)
        return np.array([self.texts.get(number, "") for number in used.tolist()], object)[places]
