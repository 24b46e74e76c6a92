"""Noticing that a Dask cluster will never finish its jobs, where Dask itself would wait for ever."""

import time
from concurrent.futures import Executor
from contextlib import suppress

_PATIENCE_SECONDS = 20.0  # for a first worker, or one to replace the last
_WAY_OUT = "Run this again once the cluster works, or without it to use this machine's cores."


class ClusterWatch:
    """It has nothing to check on an executor that is not Dask's."""

    def __init__(self, executor: Executor) -> None:
        is_dask = type(executor).__module__.startswith("distributed.")
        self.client = getattr(executor, "_client", None) if is_dask else None
        self.is_lost = False
        self.last_had_workers = time.monotonic()

    def check(self) -> None:
        """Raises `ConnectionError`, which no caller takes for the failure of one job."""
        if self.client is None:
            return
        from dask import config
        from dask.utils import parse_timedelta

        answer_seconds = parse_timedelta(config.get("distributed.comm.timeouts.connect"))
        patience = parse_timedelta(config.get("distributed.scheduler.no-workers-timeout", None)) or _PATIENCE_SECONDS
        workers = None
        if self.client.status == "running":
            with suppress(OSError):
                workers = self.client.sync(self.client.scheduler.ncores, callback_timeout=answer_seconds)
        if workers is None:
            self.is_lost = True
            raise ConnectionError(f"The Dask scheduler has stopped answering. {_WAY_OUT}")
        if workers:
            self.last_had_workers = time.monotonic()
        elif time.monotonic() - self.last_had_workers > patience:
            raise ConnectionError(
                f"The Dask scheduler has had no workers for {patience:g} seconds. {_WAY_OUT} To wait longer for "
                "workers, set Dask's distributed.scheduler.no-workers-timeout."
            )
