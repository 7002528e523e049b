"""Long steps say what they are doing; an interface that wants to show it listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], object]] = ContextVar("listener", default=lambda _: None)


def step(message: str) -> None:
    """Announce the step that starts now."""
    _listener.get()(message)


@contextmanager
def listening(listener: Callable[[str], object]) -> Iterator[None]:
    """Pass every step inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
