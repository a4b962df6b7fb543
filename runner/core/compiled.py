"""Compiles functions with numba, and keeps their machine code on disk for later runs.

Importing this module imports numba, so `import runner` and `--help` must not reach it.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, overload

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache, NullCache
from numba.extending import is_jitted

# Sums may be reordered, so that they vectorise. The flags that assume finite numbers are left out,
# so a NaN stays a NaN.
FAST_MATH = {"reassoc", "contract"}


@overload
def compiled(function: Callable[..., Any], /, **options: Any) -> Any: ...
@overload
def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]: ...
def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A decorator: numba compiles the function when it is first called. `options` are `njit`'s.

    A division by zero gives inf or NaN, as in numpy.
    """
    if function is None:
        return partial(compiled, **options)
    dispatcher: Any = numba.njit(function, **{"nogil": True, "error_model": "numpy"} | options)
    if is_jitted(dispatcher):  # unless NUMBA_DISABLE_JIT is set
        try:
            dispatcher._cache = _Cache(function, dispatcher.targetoptions)
        except RuntimeError:  # it has no source file, or no folder is writable
            dispatcher._cache = _NoCache()
    return dispatcher


class _Cache(FunctionCache):
    """numba's cache, made safe against edits in other files, and against several first runs."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        self.options = options

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba itself notices only edits to the function's own file.
        return signature, codegen.magic_tuple(), _fingerprint(self._py_func, self.options)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        machine_code = None
        with suppress(OSError), self._lock():
            machine_code = super().load_overload(signature, target_context)
        if machine_code is None:
            _announce("on first use only")
        return machine_code

    def save_overload(self, signature: Any, machine_code: Any) -> None:
        with suppress(OSError), self._lock():  # on a full disk, the next run compiles again
            super().save_overload(signature, machine_code)

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path) / "numba.lock")


class _NoCache(NullCache):
    def load_overload(self, signature: Any, target_context: Any) -> None:
        _announce("in every run, as there is nowhere to store them")


@cache
def _announce(when: str) -> None:
    # Not logged, as a game may be compiled before the run has a terminal and a log.
    print(f"Compiling kernels and games: up to half a minute, {when}.", file=sys.stderr)


def _fingerprint(function: Any, options: Any) -> str:
    """A hash of a function's code and options, and of the functions and constants that it uses."""
    digest = hashlib.sha256()
    functions = [(function, options)]
    for current, current_options in functions:  # the list grows as callees are found
        digest.update(repr(_sorted(current_options)).encode())
        for part in _parts(current):
            if is_jitted(part):
                if (part.py_func, part.targetoptions) not in functions:
                    functions.append((part.py_func, part.targetoptions))
            elif not callable(part) and not isinstance(part, ModuleType):
                with suppress(pickle.PicklingError, TypeError, AttributeError):
                    digest.update(pickle.dumps(part))  # what has no pickle, numba cannot use
    return digest.hexdigest()


def _sorted(options: dict[str, Any]) -> list[tuple[str, Any]]:
    """The options in a fixed order. A set, as for `fastmath`, has another in each process."""
    items = sorted(options.items())
    return [(name, sorted(value) if isinstance(value, set) else value) for name, value in items]


def _parts(function: Any) -> Iterator[Any]:
    """Its bytecode, literals and defaults, and the values of the outer names that it reads."""
    names: list[str] = []
    blocks = [function.__code__]
    for block in blocks:  # with those of comprehensions and inner functions
        blocks += [inner for inner in block.co_consts if isinstance(inner, CodeType)]
        literals = [value for value in block.co_consts if not isinstance(value, CodeType)]
        names += block.co_names
        yield repr((block.co_code, block.co_names, literals, function.__defaults__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in values:
        yield value
        if isinstance(value, ModuleType):  # as in `rules.SPEED`
            yield from (vars(value)[name] for name in names if name in vars(value))
