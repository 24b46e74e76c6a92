"""Whether figures are being laid out for a phone. The page asks for that, and the figures read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_narrow = ContextVar("narrow", default=False)


def is_narrow() -> bool:
    return _narrow.get()


@contextmanager
def narrow_screen() -> Iterator[None]:
    token = _narrow.set(True)
    try:
        yield
    finally:
        _narrow.reset(token)
