"""PTX text as declarations and instructions."""

import re
from dataclasses import dataclass, field

import numpy as np

from .memory import Misuse

TYPES = {"pred": np.dtype(bool)}
TYPES |= {
    f"{kind}{bits}": np.dtype(f"{code}{bits // 8}") for kind, code in ("bu", "uu", "si") for bits in (8, 16, 32, 64)
}
TYPES |= {f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)}

_VARIABLE = re.compile(
    r"(?:\.(?:visible|extern|weak) )*\.(global|const|shared|local|param) (?:\.align (\d+) )?\.(\w+) "
    r"(?:\.ptr (?:\.global )?\.align \d+ )?([\w$]+)(?:\[(\d*)\])?(?: = \{?([^}]*)\}?)?"
)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


@dataclass
class Variable:
    space: str
    name: str
    size: int
    align: int
    initial: bytes


@dataclass
class Instruction:
    text: str
    guard: str | None
    name: str
    modifiers: list[str]
    operands: list[str]


@dataclass
class Entry:
    name: str
    architecture: int
    parameters: list[Variable]
    most_threads: int = 1024
    variables: list[Variable] = field(default_factory=list)
    registers: dict[str, np.dtype] = field(default_factory=dict)
    """By name, or by the prefix of numbered names."""
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)


def _variable(text):
    found = _VARIABLE.fullmatch(text)
    if not found:
        raise Misuse(f"the interpreter does not know the declaration {text!r}")
    space, align, kind, name, count, values = found.groups()
    dtype = TYPES[kind]
    initial = np.array([int(each) for each in values.split(",")]).astype(dtype).tobytes() if values else b""
    return Variable(
        space, name, dtype.itemsize * int(1 if count is None else count or 0), int(align or dtype.itemsize), initial
    )


def _statement(entry, text):
    while label := re.match(r"([\w$]+): ?", text):
        text = text[label.end() :]
        if text.startswith(".branchtargets"):
            entry.branch_tables[label[1]] = re.findall(r"[\w$]+", text)[1:]
            return
        entry.labels[label[1]] = len(entry.instructions)
        text = text.lstrip("{} ")
    if register := re.fullmatch(r"\.reg \.(\w+) (.+?)(<\d+>)?", text):
        dtype = TYPES[register[1]]
        for name in register[2].split(","):
            entry.registers[name.strip()] = dtype if dtype.kind == "b" else np.dtype(f"u{dtype.itemsize}")
    elif text.startswith(".pragma") or not text:
        pass
    elif text.startswith("."):
        entry.variables.append(_variable(text))
    else:
        guard, opcode, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", text).groups()
        name, *modifiers = opcode.split(".")
        entry.instructions.append(
            Instruction(text, guard, name, modifiers, [x.strip() for x in _OPERAND.findall(rest)])
        )


def parse(ptx):
    """A module with one entry and no function of its own."""
    text = " ".join(re.sub(r"//.*", "", ptx).split())
    found = re.fullmatch(
        r"\.version \S+ \.target sm_(\d+) \.address_size 64 (.*?)\.visible \.entry (\w+) ?\((.*?)\)"
        r"(?: \.maxntid (\d+))? ?\{(.*)\}",
        text,
    )
    if not found:
        raise Misuse("the interpreter does not know this form of module")
    architecture, outer, name, parameters, most_threads, body = found.groups()
    entry = Entry(name, int(architecture), [_variable(each.strip()) for each in parameters.split(",") if each.strip()])
    entry.most_threads = int(most_threads or 1024)
    for declaration in filter(None, map(str.strip, outer.split(";"))):
        if not re.match(r"\.extern \.func \(.*\) vprintf", declaration):
            entry.variables.append(_variable(declaration))
    for statement in body.split(";"):
        _statement(entry, statement.lstrip("{} ").rstrip())
    return entry
