"""How kernels are compiled and cached."""

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks only a cached function's own file, so the name of the cache carries a hash of every callee's too.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

# Kernels allocate nothing, so they can go without reference counts, over which threads would otherwise contend.
_KERNEL = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, njit(**_KERNEL)(function))


def inlined(function: Function) -> Function:
    """Compile a small kernel into each of its callers."""
    return cast(Function, njit(**_KERNEL, forceinline=True)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and runs without the GIL."""
    function.__qualname__ += "_" + _DIGEST
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, notify: Callable[[], None]) -> None:
        self.announce = notify
        self.once = threading.Lock()

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__) and self.once.acquire(blocking=False):
            self.announce()

    def on_end(self, ended: Any) -> None:
        """Nothing to say."""


def on_first_compilation(notify: Callable[[], None]) -> None:
    """Call `notify` once, if the engine turns out not to be in the cache."""
    event.register("numba:compile", _FirstCompilation(notify))
