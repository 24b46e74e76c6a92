"""Run many independent jobs on any `concurrent.futures.Executor`: threads by default, or a Dask cluster."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from polyarm.errors import InputError
from polyarm.jobs.blas import one_blas_thread
from polyarm.jobs.clusters import ClusterWatch
from polyarm.jobs.deadlines import with_deadline
from polyarm.jobs.progress import progress_bar

Result = TypeVar("Result")

_GLANCE_SECONDS = 0.25  # between looks at the jobs and at the cluster


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a job that raised. `refused` says that polyarm declined it, with `message` as why."""

    message: str
    refused: bool


def core_count() -> int:
    """The cores that this process may use, which under a job scheduler or `taskset` are fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def attempt(job: Callable[[], Result]) -> Result | Failure:
    try:
        return job()
    except InputError as error:
        return Failure(str(error), refused=True)
    except Exception as error:  # one lost job must not lose the others
        return Failure(f"{type(error).__name__}: {error}", refused=False)


def _cancel(futures: "Sequence[Future[Result]]", watch: ClusterWatch) -> None:
    if not watch.is_lost:  # cancelling waits for the scheduler's answer
        for future in futures:
            future.cancel()


@one_blas_thread()
def run_jobs(
    jobs: Sequence[Callable[[], Result]], executor: Executor | None, description: str, threads: int | None = None
) -> list[Result | Failure]:
    """Each job's result, in order. Jobs carry their own seeds, and must pickle to run in other processes.

    A Dask cluster that has lost its scheduler, or stays without workers, raises `ConnectionError`.
    """
    with ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(threads or core_count())
            stack.callback(executor.shutdown, wait=False)
        progress = stack.enter_context(progress_bar(description))
        watch = ClusterWatch(executor)
        watch.check()
        try:
            pending = futures = [executor.submit(with_deadline(job)) for job in jobs]
        except Exception:
            watch.check()  # a closed client refuses jobs in words of its own
            raise
        stack.callback(_cancel, futures, watch)
        while pending:
            wait(pending, _GLANCE_SECONDS)
            pending = [future for future in pending if not future.done()]
            progress(len(futures) - len(pending), len(futures))
            if pending or any(future.cancelled() for future in futures):
                watch.check()
        return [attempt(future.result) for future in futures]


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
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()  # Dask logs a lost scheduler as pages of tracebacks
        try:
            client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler: cannot reach {address} ({error}).") from None
        try:
            yield client.get_executor(pure=False)
        finally:
            with suppress(OSError):
                client.close(timeout=2)
