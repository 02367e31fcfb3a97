"""Progress and notices, on standard error so that standard output can hold JSON alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ragtide.errors import printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_listener: ContextVar[Callable[[int, int], None] | None] = ContextVar("listener", default=None)


def notice(text: str) -> None:
    console.print(printable(text))


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that moves the bar on. Nothing is drawn where there is no terminal."""
    columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        listener = _listener.get()

        def advance(steps: int) -> None:
            progress.advance(task, steps)
            if listener:
                listener(int(progress.tasks[0].completed), total)

        advance(0)
        yield advance


@contextmanager
def listening(listener: Callable[[int, int], None]) -> Iterator[None]:
    """Tell the listener the steps done and the total, whenever a bar moves."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
