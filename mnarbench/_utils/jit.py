"""Decorators that compile kernels. Importing this module imports Numba, so import it lazily.

Kernels are serial and release the GIL; a thread pool spreads them over the cores. With `prange`,
sums would change with the thread count.
"""

import logging
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, update_wrapper
from tempfile import TemporaryDirectory
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable, typeof_impl

from mnarbench._utils.kernel_cache import CacheEntry

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_compile_lock = threading.Lock()  # `numba.config` is global to the process


def _do_nothing() -> None:
    pass


# The first dispatcher initializes Numba. Creating it during the import keeps two threads from
# doing so at once, which can deadlock.
numba.njit(_do_nothing)


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call, and cache the machine code on disk.

    The kernel takes positional arguments only: arrays, scalars and tuples of those.
    """
    return cast(Function, _Kernel(function, fastmath=False))


def compile_monomorphic[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_kernel`, with less overhead for a kernel whose argument types never change."""
    return cast(Function, _MonomorphicKernel(function, fastmath=False))


def compile_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_kernel`, but the sums in `function` may be reordered to vectorize them.

    Its summing loops must store nothing. Otherwise a check for overlapping arrays picks the vector
    or the scalar loop at run time, and the last digit depends on the arrays' addresses.
    Full fastmath would also make isnan() false.
    """
    return cast(Function, _Kernel(function, fastmath={"reassoc", "contract"}))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into each kernel that calls it."""
    _resolve_lazy_imports(function)
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def compile_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`. It compiles faster than with `compile_inline`."""
    _resolve_lazy_imports(function)
    return cast(Function, register_jitable(error_model="numpy")(function))


def warm_up_numba() -> None:
    """Load an empty kernel, so that Numba does the imports that precede the first real one."""
    _empty_kernel()


def is_cache_empty() -> bool:
    """Whether `warm_up_numba` has yet to store its kernel for this version of the package."""
    return not CacheEntry(_do_nothing, ()).exists()


class _Kernel:
    """A function with one Numba dispatcher, and one cache entry, for each signature."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        _resolve_lazy_imports(function)
        update_wrapper(self, function)
        self._function = function
        self._options = _OPTIONS | options
        self._dispatchers: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, *arguments: object) -> Any:
        return self._get_dispatcher(arguments)(*arguments)

    def _get_dispatcher(self, arguments: tuple[object, ...]) -> Callable[..., Any]:
        key = _get_type_key(arguments)
        if key not in self._dispatchers:
            signature = tuple(numba.typeof(argument) for argument in arguments)
            with _compile_lock:
                if key not in self._dispatchers:
                    self._dispatchers[key] = self._load_or_compile(signature)
        return self._dispatchers[key]

    @cached_property
    def uncached_dispatcher(self) -> Any:
        """The dispatcher that other kernels call. Their machine code includes its code."""
        return numba.njit(**self._options)(self._function)

    def _load_or_compile(self, signature: tuple[object, ...]) -> Any:
        """Create the dispatcher for `signature`, from cached machine code if there is any."""
        with suppress(OSError), TemporaryDirectory(prefix="mnarbench-") as directory:
            entry = CacheEntry(self._function, signature)
            if not entry.extract_to(directory):
                _log_compilation_once()
            with _redirect_numba_cache(directory):
                dispatcher = numba.njit([signature], cache=True, **self._options)(self._function)
            entry.update_from(directory)
            return dispatcher
        # The temporary directory is not writable.
        return numba.njit([signature], **self._options)(self._function)


class _MonomorphicKernel(_Kernel):
    """A kernel with the signature of its first call. Numba rejects arguments of other types."""

    _dispatcher: Callable[..., Any] | None = None

    def __call__(self, *arguments: object) -> Any:
        if self._dispatcher is None:
            self._dispatcher = self._get_dispatcher(arguments)
        return self._dispatcher(*arguments)


def _get_kernel_type(kernel: _Kernel, context: object) -> Any:
    """Return the Numba type of `kernel`, which lets other kernels call it."""
    return numba.typeof(kernel.uncached_dispatcher)


typeof_impl.register(_Kernel)(_get_kernel_type)


def _get_type_key(value: object) -> Hashable:
    """Return a key that determines `numba.typeof(value)`, which is too slow for every call."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = "C" if flags.c_contiguous else flags.f_contiguous
        return value.dtype, value.ndim, layout, flags.behaved
    if isinstance(value, tuple):
        return type(value), *map(_get_type_key, value)
    return cast(Hashable, type(value))


def _resolve_lazy_imports(function: Callable[..., Any]) -> None:
    """Import the globals that `function` names: Numba cannot type an unresolved lazy import."""
    module = sys.modules[function.__module__]
    for name in function.__code__.co_names:
        getattr(module, name, None)


@contextmanager
def _redirect_numba_cache(directory: str) -> Iterator[None]:
    """Override NUMBA_CACHE_DIR with `directory`, and unset NUMBA_CACHE_LOCATOR_CLASSES."""
    previous_directory = numba.config.CACHE_DIR
    previous_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_DIR = directory
    numba.config.CACHE_LOCATOR_CLASSES = ""
    try:
        yield
    finally:
        numba.config.CACHE_DIR = previous_directory
        numba.config.CACHE_LOCATOR_CLASSES = previous_locators


@cache
def _log_compilation_once() -> None:
    logging.getLogger(__name__).info("Compiling kernels; later runs reuse them.")


_empty_kernel = compile_kernel(_do_nothing)
