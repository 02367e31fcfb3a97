"""A hash of what a user's function does, for its signature."""

import ast
import dis
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from ragtide.records import digest

_CHANGING_METHODS = {
    "add",
    "append",
    "appendleft",
    "clear",
    "extend",
    "insert",
    "pop",
    "setdefault",
    "update",
}


def source_hash(function: Callable[..., Any]) -> str:
    """Hash the function's source, with that of the helpers in its module and the constants that they read."""
    return digest(list(_parts(function, set())))[:8]


def _parts(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, partial):
        yield from map(_constant, [value.args, *sorted(value.keywords.items())])
        yield from _parts(value.func, seen)
    elif not isinstance(function := inspect.unwrap(value), FunctionType):
        owner = getattr(function, "__self__", function)
        yield from map(_constant, sorted(getattr(owner, "__dict__", {}).items()))
        method = getattr(function, "__func__", type(function).__call__)
        yield from _parts(method, seen) if isinstance(method, FunctionType) else [type(function).__name__]
    elif id(function) not in seen:
        seen.add(id(function))
        yield _source(function)
        yield from map(_constant, [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
        for name, used in _variables(function):
            if (
                callable(used)
                and getattr(used, "__module__", None) == function.__module__
                and not isinstance(used, type)
            ):
                yield from _parts(used, seen)
            else:
                yield f"{name}={_constant(used)}"


def _source(function: FunctionType) -> str:
    # The compiled constants and names tell apart two lambdas on one line, or code that has no file.
    codes = list(_codes(function.__code__))
    compiled = [(code.co_code.hex(), code.co_names, _constant(code.co_consts)) for code in codes]
    with suppress(OSError):
        if function.__code__.co_name != "<lambda>":
            return textwrap.dedent(inspect.getsource(function))
    return str(compiled)


def _variables(function: FunctionType) -> list[tuple[str, Any]]:
    """Return the globals and enclosed variables that it reads.

    A variable that the function assigns or fills, such as a cache, is state and is left out.
    """
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    assigned |= {step.argval for step, then in pairwise(steps) if _is_changing_method(then)}
    assigned |= _assigned_by_key(function)
    found = {
        step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return [(name, found[name]) for name in sorted(found) if name not in assigned and found[name] is not None]


def _is_changing_method(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _CHANGING_METHODS


def _assigned_by_key(function: FunctionType) -> set[str]:
    """Return each NAME for which the function has a statement `NAME[key] = value`."""
    try:
        nodes = ast.walk(ast.parse(_source(function)))
    except SyntaxError:
        return set()
    targets = [
        node.value for node in nodes if isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store
    ]
    return {target.id for target in targets if isinstance(target, ast.Name)}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes(constant) if isinstance(constant, CodeType) else ()


def _constant(value: Any, within: tuple[int, ...] = ()) -> str:
    """Return the text of plain data. Any other object has none."""
    if isinstance(value, tuple | list | dict | set | frozenset) and id(value) not in within:
        parts = value.items() if isinstance(value, dict) else value
        texts = [_constant(part, (*within, id(value))) for part in parts]
        return str(sorted(texts) if isinstance(value, set | frozenset) else texts)
    if isinstance(value, re.Pattern):
        return repr((value.pattern, value.flags))
    return repr(value) if isinstance(value, str | bytes | int | float | None) else ""
