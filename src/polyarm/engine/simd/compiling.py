"""How kernels are compiled and cached."""

import hashlib
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import caching, event, serialize

Function = TypeVar("Function", bound=Callable[..., Any])

_ENGINE = "polyarm.engine"

# Numba checks only a cached function's own file, so the name of the cache carries a hash of every callee's too.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

# Kernels allocate nothing, so they can go without reference counts, over which threads would otherwise contend.
_KERNEL = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_no_cache_folder = threading.Event()
_said_uncached = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, njit(**_KERNEL)(function))


def inlined(function: Function) -> Function:
    """Compile a small kernel into each of its callers."""
    return cast(Function, njit(**_KERNEL, forceinline=True)(function))


def pasted(function: Function) -> Function:
    """Compile a kernel only as part of its caller.

    Numba optimises each function together with all that it calls, so every level above the log density would otherwise
    pay for the whole of that again.
    """
    return cast(Function, njit(**_KERNEL, inline="always")(function))


class _Checksummed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Numba would load damaged machine code as it is, and crash or compute something else."""

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(content).digest(), content

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, content = stored
        if hashlib.sha256(content).digest() != digest:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(context, pickle.loads(content))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that cannot be read or written costs a compilation, and never the analysis."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # a full disk, or a damaged index that could not be replaced
            _say_uncached()


def _say_uncached() -> None:
    if _said_uncached.acquire(blocking=False):
        print(
            "polyarm: no cache can be written, so the sampler is compiled in memory on every run. To keep it, set "
            "NUMBA_CACHE_DIR to a folder that you can write to and that has room.",
            file=sys.stderr,
        )


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk, where that can be, and runs without the GIL."""
    function.__qualname__ += "_" + _DIGEST
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled._cache = _Cache(function)  # as cache=True does with Numba's own
    except RuntimeError:  # Numba found no folder that it can write to
        _no_cache_folder.set()
    return cast(Function, compiled)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, notify: Callable[[], None]) -> None:
        self.announce = notify
        self.once = threading.Lock()

    def on_start(self, started: Any) -> None:
        if not started.data["dispatcher"].py_func.__module__.startswith(_ENGINE):
            return
        if _no_cache_folder.is_set():
            _say_uncached()
        elif self.once.acquire(blocking=False):
            self.announce()

    def on_end(self, ended: Any) -> None:
        """Nothing to say."""


def on_first_compilation(notify: Callable[[], None]) -> None:
    """Call `notify` once, if the engine turns out not to be in the cache and is compiled for it."""
    event.register("numba:compile", _FirstCompilation(notify))
