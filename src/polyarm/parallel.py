"""Run many independent jobs on any `concurrent.futures.Executor`: threads by default, or a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from polyarm.errors import InputError
from polyarm.progress import progress_bar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a job that raised. `refused` says that polyarm declined it, with `message` as why."""

    message: str
    refused: bool


def _outcome(future: "Future[Result]") -> Result | Failure:
    try:
        return future.result()
    except InputError as error:
        return Failure(str(error), refused=True)
    except Exception as error:  # one lost job must not lose the others
        return Failure(f"{type(error).__name__}: {error}", refused=False)


def run_jobs(
    jobs: Sequence[Callable[[], Result]], executor: Executor | None, description: str, threads: int | None = None
) -> list[Result | Failure]:
    """Each job's result, in order. Jobs carry their own seeds, and must pickle to run in other processes."""
    with ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(threads or os.cpu_count())
            stack.callback(executor.shutdown, wait=False)
        progress = stack.enter_context(progress_bar(description))
        futures = [executor.submit(job) for job in jobs]
        stack.callback(lambda: [future.cancel() for future in futures])
        for done, _ in enumerate(as_completed(futures), 1):
            progress(done, len(futures))
        return [_outcome(future) for future in futures]


@contextmanager
def scheduler_executor(address: str | None) -> Iterator[Executor | None]:
    """The executor of the Dask cluster at `address`; without an address, None, which stands for threads."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install polyarm with its extra: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach {address} ({error}).") from None
    with client:
        yield client.get_executor(pure=False)
