"""What may be typed in a kernel: completions and their help."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import treadle

_DOTTED_TAIL = re.compile(r"(?:([A-Za-z_]\w*)(\[[^\[\]]*\])?\.)?([A-Za-z_]\w*)?$")
_ARRAY_MEMBERS = ("shape", "ndim")
_PLAIN_NAMES = ("inputs", "outputs", "Inputs", "Outputs", "wp", "range", "float", "int", "bool", "abs", "min", "max")
MAX_SIGNATURES = 8


@cache
def builtin_help() -> dict[str, str]:
    """Help for each name under `wp.`."""
    from treadle.hosting import builtin_signatures

    texts = {name: "" for name in treadle.__all__ if isinstance(getattr(treadle, name), float)}
    texts |= {name: "" for name in treadle.__all__ if hasattr(getattr(treadle, name), "_scalar_")}
    for name in ("kernel", "func", "struct", "array", "constant", "static"):
        if hasattr(treadle, name):
            texts[name] = (getattr(treadle, name).__doc__ or "").partition("\n")[0]
    for name, (signatures, doc) in builtin_signatures().items():
        more = ["…"] if len(signatures) > MAX_SIGNATURES else []
        texts[name] = "\n".join([*signatures[:MAX_SIGNATURES], *more, "", doc or ""]).strip()
    return texts


@dataclass(frozen=True)
class Vocabulary:
    """`ports` maps "inputs" and "outputs" to each port's name and type; in a Wrangle, "param", "this" and the like.

    `words` has the help for each name that needs no `wp.` before it.
    """

    ports: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    words: Mapping[str, str] = field(default_factory=dict)

    def complete(self, line_start: str, text: str) -> tuple[str, list[str]]:
        """The part of a name that ends `line_start`, and the names that it could become."""
        match = _DOTTED_TAIL.search(line_start)
        assert match
        owner, index, typed = match[1], match[2], match[3] or ""
        before = line_start[: match.start()]
        if "#" in line_start or index or before[-1:].isdigit():
            return typed, []
        if owner and before.endswith(("inputs.", "outputs.")):
            names = list(_ARRAY_MEMBERS)
        elif owner:
            names = sorted(self._members(owner), key=str.lower)
        elif before.endswith("."):
            names = []
        else:
            names = sorted(
                {*(self.words or _PLAIN_NAMES), *keyword.kwlist, *re.findall(r"(?<![\w.])[A-Za-z_]\w{2,}", text)}
                - {typed}
            )
        starting = [name for name in names if name.lower().startswith(typed.lower())]
        if typed:
            starting.sort(key=len)  # vec2, vec3 and vec4 before all their variants.
        containing = [name for name in names if owner and typed.lower() in name.lower() and name not in starting]
        return typed, starting + containing

    def describe(self, line: str, column: int, text: str) -> str:
        """Help for the name at a column of a line."""
        for match in re.finditer(r"(?:(\w+)\.)?(\w+)", line):
            if match.start() <= column <= match.end():
                owner, name = match.groups()
                if owner:
                    found = self._members(owner).get(name, "")
                    return f"{owner}.{name}: {found}" if found and owner in self.ports else found
                own = re.search(rf"^def ({re.escape(name)}\(.*?\).*?):\s*$", text, re.MULTILINE | re.DOTALL)
                return own[1] if own else self.words.get(name, "")
        return ""

    def _members(self, owner: str) -> Mapping[str, str]:
        return builtin_help() if owner in ("wp", "warp", "treadle") else self.ports.get(owner, {})
