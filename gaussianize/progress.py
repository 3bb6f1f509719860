"""Long loops announce themselves here. Nothing shows unless a command is watching."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Advance = Callable[[int], None]
Watcher = Callable[[str, int], AbstractContextManager[Advance]]

watcher: ContextVar[Watcher] = ContextVar(
    "watcher", default=lambda description, total: nullcontext(lambda amount: None)
)


def task(description: str, total: int) -> AbstractContextManager[Advance]:
    """Yields a function to call with each amount of work done."""
    return watcher.get()(description, total)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with task(description, total) as advance:
        for item in items:
            yield item
            advance(1)
