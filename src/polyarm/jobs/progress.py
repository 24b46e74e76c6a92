"""A progress bar on standard error, which appears only on a terminal and only once a job has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE_SECONDS = 1.0
_one_at_a_time = threading.Lock()  # the refits of an audit leave the terminal to the audit's own bar


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the steps done and the steps planned."""
    started, bars = time.monotonic(), list[Any]()
    with ExitStack() as stack:
        shown = sys.stderr is not None and sys.stderr.isatty() and _one_at_a_time.acquire(blocking=False)
        if shown:
            stack.callback(_one_at_a_time.release)

        def update(done: int, planned: int) -> None:
            if shown and not bars and time.monotonic() - started > _PATIENCE_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bars.append((bar, bar.add_task(description)))
            for bar, task in bars:
                bar.update(task, completed=done, total=planned)

        yield update
