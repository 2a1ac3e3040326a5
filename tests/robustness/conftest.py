import copy
import random

import pytest

JUNK = [None, True, -1, 0, 1.5, 10**30, float("inf"), float("nan"), "", "x", "../x", "\0", [], [[]], [1, "a"], {}]


@pytest.fixture
def chance():
    return random.Random(1)


@pytest.fixture
def mistyped(chance):
    """Text with a few characters dropped, or replaced from an alphabet of characters or words."""

    def mistyped(text, alphabet):
        pieces = list(text)
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(pieces))
            pieces[at : at + chance.randint(0, 2)] = chance.choices(alphabet, k=chance.randint(0, 2))
        return bytes(pieces) if isinstance(text, bytes) else "".join(pieces)

    return mistyped


@pytest.fixture
def spoiled(chance):
    """A copy of some JSON, with one value at any depth replaced by junk or removed."""

    def spoiled(document):
        table = document = copy.deepcopy(document)
        while True:
            key = chance.choice(list(table) if isinstance(table, dict) else range(len(table)))
            if not (isinstance(table[key], dict | list) and table[key] and chance.random() < 0.85):
                break
            table = table[key]
        if chance.random() < 0.15:
            del table[key]
        else:
            table[key] = chance.choice(JUNK)
        return document

    return spoiled
