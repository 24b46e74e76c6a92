"""Share one calculation between threads, which NumPy and the kernels let run at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from polyarm.jobs.blas import one_blas_thread

Part = TypeVar("Part")
Result = TypeVar("Result")


def on_threads(work: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    """Each part's result, in order. The work sees the caller's context, such as NumPy's `errstate`."""
    if threads == 1 or len(parts) < 2:
        return [work(part) for part in parts]
    context = copy_context()
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda part: context.copy().run(work, part), parts))


def stretches(count: int, numbers_each: int, numbers_at_once: int) -> list[slice]:
    """Of `count` items, so that a stretch holds about so many numbers, and at least one item."""
    step = max(numbers_at_once // max(numbers_each, 1), 1)
    return [slice(first, first + step) for first in range(0, count, step)]
