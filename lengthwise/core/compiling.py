"""Compiling a function with numba, and keeping its machine code for later runs.

numba's own cache fails for good on a damaged file, and misses a change to a function in another module.
"""

import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from lengthwise.core.hashing import stable_hash
from lengthwise.core.progress import announce

_DIGEST_BYTES = 32


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function with numba's `njit`, releasing the GIL and caching the machine code.

    Write `@compiled`, or `@compiled(fastmath=True)`.
    """
    if function is None:
        return partial(compiled, **options)
    options = {"nogil": True, "no_cfunc_wrapper": True} | options
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher._cache = _MachineCode(function, options)
    return dispatcher


class _MachineCode(NullCache):
    """A numba cache with one file for each signature and processor.

    Each file begins with a checksum of its content.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.function, self.options = function, options

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that stored code needs, in a fifth of the time of `context.refresh`
        name = self._file_name(signature, context.codegen())
        for folder in _folders(self.function):
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if digest == hashlib.sha256(code).digest():
                    return CompileResult._rebuild(context, *pickle.loads(code))
        _announce_once()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses in this process
            return
        name, code = self._file_name(signature, result.codegen), dumps(result._reduce())
        for folder in _folders(self.function):
            with suppress(OSError):
                _write_whole(folder / name, hashlib.sha256(code).digest() + code)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = (sys.implementation.cache_tag, numba.__version__, np.__version__)
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        sources = _sources(self.function, set())
        key = stable_hash(signature, self.options, codegen.magic_tuple(), versions, checks_bounds, *sources)
        return f"{self.function.__module__}.{self.function.__name__}-{key:016x}.compiled"


@cache
def _announce_once() -> None:
    announce("Compiling for this processor. Later runs skip this.")


def _folders(function: Callable[..., Any]) -> Iterator[Path]:
    """Yield the cache folders. Each is searched in turn, and new code goes to the first that is writable."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    else:
        yield Path(inspect.getfile(function)).with_name("__pycache__")
    yield Path(user_cache_dir("lengthwise", appauthor=False))
    if hasattr(os, "getuid"):
        with suppress(OSError):
            folder = Path(tempfile.gettempdir(), f"lengthwise-compiled-{os.getuid()}")
            folder.mkdir(0o700, exist_ok=True)
            status = folder.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:  # no one else can put code there
                yield folder


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _sources(value: Any, seen: set[Any]) -> Iterator[object]:
    """Yield everything that affects a function's machine code: its file, its constants, and those of its
    callees.
    """
    if isinstance(value, np.ndarray | np.generic):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, int | float | complex | str | bytes):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _sources(item, seen)
    elif inspect.isfunction(function := inspect.unwrap(value)) and function not in seen:
        seen.add(function)
        yield function.__qualname__, function.__code__.co_firstlineno, _file_digest(inspect.getfile(function))
        if hasattr(value, "py_func") or len(seen) == 1:
            for used in _values_used(function):
                yield from _sources(used, seen)


def _values_used(function: Any) -> Iterator[Any]:
    names = list(_names_in(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    for value in values + [cell.cell_contents for cell in function.__closure__ or ()]:
        if isinstance(value, ModuleType):
            yield from (vars(value).get(name) for name in names)
        else:
            yield value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
