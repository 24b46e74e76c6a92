"""How kernels are compiled and cached."""

import gc
import hashlib
import pickle
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import caching, ccallback, codegen, compiler, event, serialize
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_ENGINE = "polyarm.engine"

# Numba checks only a cached function's own file, so the name of the cache carries a hash of every callee's too.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

_no_cache_folder = threading.Event()
_said_uncached = threading.Lock()


class _LinkedOnly(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A kernel's code, kept only to be linked into its callers.

    Numba would optimise each kernel together with all that it calls, and make machine code of that which never runs.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name in ("external", "linkonce_odr"):
                    function.linkage = linkage


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_KERNEL = {
    "_nrt": False,  # kernels allocate nothing, so they go without reference counts, over which threads would contend
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _KernelCompiler,
}


def _named_apart(function: Function) -> Function:
    """Give a closure a name that no other has, in any process.

    Numba tells closures of one name apart by a counter, which starts again in each process. Code that two processes
    cached could then share a symbol, and whichever was loaded first would run for both.
    """
    if function.__closure__:
        function.__qualname__ += "_" + secrets.token_hex(8)
    return function


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, njit(**_KERNEL)(_named_apart(function)))


def inlined(function: Function) -> Function:
    """Compile a small kernel into each of its callers."""
    return cast(Function, njit(**_KERNEL, forceinline=True)(_named_apart(function)))


def pasted(function: Function) -> Function:
    """Compile a kernel only as part of its caller, which lets it return a record."""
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

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba adds a closure's contents, which differ in each process. The digest in the name covers them."""
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first load all that it needs to compile, which takes longer than most fits."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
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


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A compilation makes so many objects that searching them for garbage takes a twelfth of its time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


_CALLBACKS: dict[str, "Callback"] = {}


def _callback_named(name: str) -> "Callback":
    return _CALLBACKS[name]


class Callback:
    """A function of three addresses that kernels call by its own. It is compiled or loaded when that is first read."""

    def __init__(self, name: str, function: Callable[[int, int, int], float]) -> None:
        function.__qualname__ = f"{name}_{_DIGEST}"
        self._name = name
        self._function = function
        _CALLBACKS[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback_named, (self._name,)

    @cached_property
    def _compiled(self) -> Any:
        options = {"_nrt": False, "error_model": "numpy"}
        compiled: Any = ccallback.CFunc(self._function, ((types.int64,) * 3, types.float64), {}, options)
        with suppress(RuntimeError):  # Numba found no folder that it can write to
            compiled._cache = _Cache(self._function)
        with _without_collecting():
            compiled.compile()
        return compiled

    @property
    def address(self) -> int:
        return int(self._compiled.address)

    def __call__(self, first: int, second: int, third: int) -> float:
        return float(self._compiled.ctypes(first, second, third))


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
