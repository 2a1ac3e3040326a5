"""What reading and writing USD share: its names for attributes and domains, and its way of reporting trouble."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pxr import Tf, UsdUtils

from treadle_nodes.formats.errors import Unfit

# These are attributes of USD's own schemas. Every other attribute of a bundle is a primvar.
SCHEMA_ATTRIBUTES = ("normals", "velocities", "accelerations", "widths", "ids")
INTERPOLATIONS = {
    "point": "vertex",
    "face": "uniform",
    "corner": "faceVarying",
    "curve": "uniform",
    "whole": "constant",
}
_NOT_UTF_8 = "it holds text that is not UTF-8, so it is corrupt, in another format or in an old code page"


def plain_message(message: object) -> str:
    """One line, without the names of the C++ rules in USD's parser."""
    return re.sub(r"parse error matching .*? at '", "syntax error at '", " ".join(str(message).split()))


@contextmanager
def usd_errors() -> Iterator[None]:
    """Raise USD's errors as `Unfit`, without their C++ source locations, and keep its warnings off the terminal."""
    warnings = UsdUtils.CoalescingDiagnosticDelegate()
    try:
        yield
    except Tf.ErrorException as error:
        try:
            cause = plain_message(error.args[0].commentary)
        except UnicodeDecodeError:  # It quotes the bytes that it could not parse.
            raise Unfit(_NOT_UTF_8) from None
        line = re.search(r"(?:on line |\.usda?:)(\d+)", cause)
        cause = re.sub(r"^.*\.usda?:\d+:\d+: ", "", cause)
        raise Unfit(f"USD reports: {cause[:300]}", f"line {line[1]}" if line else "") from None
    except UnicodeDecodeError:
        raise Unfit(_NOT_UTF_8) from None
    finally:
        del warnings
