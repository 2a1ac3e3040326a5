"""Reading and making syntax trees."""

import ast
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

import treadle as wp
from treadle.hosting import syntax_nodes

N = TypeVar("N", bound=ast.AST)
_NAMED = (ast.FunctionDef, ast.ClassDef)
DEFINITIONS = (*_NAMED, ast.Import, ast.ImportFrom)


def walk(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    return syntax_nodes(nodes)


def names_read(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for each in walk(nodes) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}


def names_bound(nodes: Iterable[ast.AST]) -> Counter[str]:
    bound = Counter[str]()
    for each in walk(nodes):
        if isinstance(each, ast.Name):
            if isinstance(each.ctx, ast.Store):
                bound[each.id] += 1
        elif isinstance(each, ast.arg):
            bound[each.arg] += 1
        elif isinstance(each, _NAMED):
            bound[each.name] += 1
        elif isinstance(each, ast.alias):
            bound[each.asname or each.name.partition(".")[0]] += 1
    return bound


def outer_names(statements: Iterable[ast.stmt]) -> set[str]:
    """What a module's statements define, without the variables of its functions."""
    return {name for each in statements for name in ([each.name] if isinstance(each, _NAMED) else names_bound([each]))}


def outside_the_body(statements: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of a Wrangle that stand outside its kernel: definitions, and the constants that those use."""
    outer: list[ast.stmt] = [each for each in statements if isinstance(each, DEFINITIONS)]
    known = {*wp.__all__, "wp", "float", "int", *outer_names(each for each in outer if not hasattr(each, "body"))}
    stores, constants = names_bound(each for each in statements if not isinstance(each, DEFINITIONS)), {}
    for each in statements:
        match each:
            case ast.Assign([ast.Name(name)], value) if stores[name] == 1:
                if all(x in constants or (x in known and x not in stores) for x in names_read([value])):
                    constants[name] = each
    wanted = {name for each in outer for name in names_read([each]) - names_bound([each]).keys()}
    for name, each in reversed(constants.items()):
        if name in wanted:
            outer.append(each)
            wanted |= names_read([each])
    return sorted(outer, key=lambda each: (each.lineno, each.col_offset))


def at(place: ast.AST, node: N) -> N:
    """`node`, which errors will blame on `place`."""
    return ast.fix_missing_locations(ast.copy_location(node, place))


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def dot(owner: ast.expr, name: str) -> ast.Attribute:
    return ast.Attribute(owner, name, ast.Load())


def item(owner: ast.expr, index: ast.expr) -> ast.Subscript:
    return ast.Subscript(owner, index, ast.Load())


def call(callee: ast.expr, *arguments: Any) -> ast.Call:
    return ast.Call(callee, [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments], [])


def assign(target: ast.Name | ast.Attribute | ast.Subscript, value: ast.expr) -> ast.Assign:
    target.ctx = ast.Store()
    return ast.Assign([target], value)


def function(name: str, parameters: Iterable[str], body: list[ast.stmt]) -> ast.FunctionDef:
    """With no decorator or annotation."""
    made = ast.parse("def f(): pass").body[0]
    assert isinstance(made, ast.FunctionDef)
    made.name, made.args.args, made.body = name, [ast.arg(each) for each in parameters], body
    return made
