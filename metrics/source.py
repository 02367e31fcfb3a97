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
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, partial):
        yield from _settings([value.args, *sorted(value.keywords.items())], _module(value), seen)
        yield from _parts(value.func, seen)
    elif (function := inspect.unwrap(value)) is not value and not _in_one_file(value, function):
        # A library's decorator keeps its arguments in the wrapper's closure.
        enclosed = _variables(value) if isinstance(value, FunctionType) and value.__closure__ else []
        yield from (f"{name}={text}" for name, used in enclosed if (text := _constant(used)))
        yield from _parts(value.__wrapped__, seen)
        yield from _helpers([used for _, used in enclosed], _module(function), seen)
    elif not isinstance(function := value, FunctionType):
        owner = getattr(function, "__self__", function)
        yield from _settings(sorted(getattr(owner, "__dict__", {}).items()), _module(function), seen)
        method = getattr(function, "__func__", type(function).__call__)
        yield from _parts(method, seen) if isinstance(method, FunctionType) else [type(function).__name__]
    else:
        yield _source(function)
        filled, parameters = _filled(function), inspect.signature(function, follow_wrapped=False).parameters
        defaults = [
            p.default for name, p in parameters.items() if p.default is not p.empty and name not in filled
        ]
        yield from _settings(defaults, function.__module__, seen)
        for name, used in _variables(function):
            yield from [] if _is_helper(used, function.__module__) else [f"{name}={_constant(used)}"]
            yield from _helpers(used, function.__module__, seen)


def _settings(values: list[Any], module: str | None, seen: set[int]) -> Iterator[str]:
    yield from map(_constant, values)
    for value in values:
        yield from _helpers(value, module, seen)


def _helpers(value: Any, module: str | None, seen: set[int], depth: int = 3) -> Iterator[str]:
    """Yield the parts of the value if it is a function of the module, or of each such function in it."""
    if _is_helper(value, module):
        yield from _parts(value, seen)
    elif depth and isinstance(value, list | tuple | dict | set | frozenset):
        entries = [*value, *value.values()] if isinstance(value, dict) else list(value)
        # A set has no order of its own, and neither has a dict that is built from one.
        if not isinstance(value, list | tuple):
            entries.sort(key=lambda entry: getattr(entry, "__qualname__", ""))
        for entry in entries:
            yield from _helpers(entry, module, seen, depth - 1)


def _in_one_file(*functions: Any) -> bool:
    files = {
        function.__code__.co_filename if isinstance(function, FunctionType) else id(function)
        for function in functions
    }
    return len(files) == 1


def _is_helper(value: Any, module: str | None) -> bool:
    is_own = isinstance(value, partial) or _module(value) == module
    return callable(value) and is_own and not isinstance(value, type)


def _module(function: Any) -> str | None:
    return getattr(function.func if isinstance(function, partial) else function, "__module__", None)


def _source(function: FunctionType) -> str:
    """Return the function's text or, where that is not what runs, what it was compiled to."""
    code = function.__code__
    with suppress(OSError, SyntaxError):
        # Two lambdas may share a line, and a file may have been edited since it was imported.
        file = "".join(inspect.findsource(code)[0])
        current = _codes(compile(file, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
        if code.co_name != "<lambda>" and _compiled(code) in (
            _compiled(own) for own in current if own.co_firstlineno == code.co_firstlineno
        ):
            return textwrap.dedent(inspect.getsource(code))
    return _compiled(code)


def _compiled(outer: CodeType) -> str:
    return str([(code.co_code.hex(), code.co_names, _constant(code.co_consts)) for code in _codes(outer)])


def _variables(function: FunctionType) -> list[tuple[str, Any]]:
    """Return the globals and enclosed variables that it reads.

    A variable that the function assigns or fills, such as a cache, is state and is left out.
    """
    steps = _steps(function)
    assigned = _filled(function)
    found = {
        step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return [(name, found[name]) for name in sorted(found) if name not in assigned and found[name] is not None]


def _filled(function: FunctionType) -> set[Any]:
    """Return the names of the outer variables that the function assigns, and of all that it fills."""
    steps = _steps(function)
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    changed = {step.argval for step, then in pairwise(steps) if _is_changing_method(then)}
    return assigned | changed | _assigned_by_key(function.__code__)


def _steps(function: FunctionType) -> list[dis.Instruction]:
    return [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]


def _is_changing_method(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _CHANGING_METHODS


def _assigned_by_key(code: CodeType) -> set[str]:
    """Return each NAME for which the function has a statement `NAME[key] = value`."""
    try:
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code))))
    except (OSError, SyntaxError):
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
        return str(sorted(texts) if isinstance(value, set | frozenset | dict) else texts)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist") and not isinstance(value, type):
        return _constant(value.tolist())
    if isinstance(getattr(value, "__self__", None), re.Pattern | str):
        return f"{_constant(value.__self__)}.{value.__name__}"
    if isinstance(value, re.Pattern):
        return repr((value.pattern, value.flags))
    return repr(value) if isinstance(value, str | bytes | int | float | None) else ""
