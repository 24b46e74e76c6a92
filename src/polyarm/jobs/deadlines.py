"""A time limit on some work, which follows its jobs to other threads and machines."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

Result = TypeVar("Result")

_deadline = ContextVar("deadline", default=math.inf)  # by the wall clock, which machines share


class OutOfTimeError(RuntimeError):
    """The time limit has passed."""


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


@contextmanager
def time_limited(seconds: float) -> Iterator[None]:
    with _until(time.time() + seconds):
        yield


def is_late() -> bool:
    return time.time() > _deadline.get()


def stop_if_late() -> None:
    if is_late():
        raise OutOfTimeError("the time limit was reached")


def _run_until(deadline: float, job: Callable[[], Result]) -> Result:
    with _until(deadline):
        stop_if_late()
        return job()


def with_deadline(job: Callable[[], Result]) -> Callable[[], Result]:
    """The job, bound by the limit that holds here, wherever it runs."""
    return partial(_run_until, _deadline.get(), job)
