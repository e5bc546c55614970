"""Starting an embedded Ray that contacts nothing beyond loopback, or attaching to a cluster."""

import atexit
import logging
import os
import secrets
import shutil
import signal
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from lengthwise.core.errors import LengthwiseError
from lengthwise.core.scratch import ScratchFolder
from lengthwise.engines.machine import usable_cores
from lengthwise.engines.ray.attach import attach

_GUARDS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means "loopback only" on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or else `uv run` uploads the working directory
}

_DEFAULT_ENVIRONMENT = {
    "RAY_worker_niceness": "0",  # at Ray's own 15, any other work on the machine starves the workers
    # Workers that Ray starts ahead lack the job's environment, and are never used.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",
}

_HOME_VARIABLES = ("HOME", "USERPROFILE")  # Windows reads the second

_embedded_nodes: set[str] = set()
_nodes_with_given_gpus: set[str] = set()
_session_folders: list[Path] = []
_homes: list[ScratchFolder] = []
_to_silence: set[str] = set()


def connect(address: str | None = None, *, cpus: int | None = None, verbose: bool = False) -> None:
    """Join a Ray cluster, or else start a Ray on this machine. If Ray is running already, nothing changes.

    The embedded Ray stays on loopback, and ends with this process.

    Parameters:
        address: The head's HOST:PORT, or auto. The default is RAY_ADDRESS.
        cpus: How many cores an embedded Ray uses. The default is all.
        verbose: Show Ray's own logs, and keep their files in the temporary directory.

    Example:
        >>> lengthwise.connect("10.0.0.5:6379")
    """
    connect_core(address, cpus, verbose)
    load_ray_data()


def connect_core(address: str | None, cpus: int | None, verbose: bool) -> None:
    """Connect like `connect`, but without the slow import of Ray Data, which some jobs don't need."""
    # Otherwise any use of a Dataset starts a Ray of its own, without the guards.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    if is_running():
        return
    on_termination = signal.getsignal(signal.SIGTERM)
    address = address or os.environ.get("RAY_ADDRESS")
    logs = {} if verbose else {"logging_level": logging.ERROR, "log_to_driver": False}
    with nullcontext() if verbose else _native_logs_off():
        if address and address != "local":
            attach(address, logs)
        else:
            # Ray knows a container's limit, but not that of `taskset` or a batch scheduler.
            narrowed = usable_cores() if usable_cores() != os.cpu_count() else None
            start_embedded(keep_logs=verbose, num_cpus=cpus or narrowed, **logs)
    if not verbose:
        # Ray prints each worker's death, even one that it recovers from or that Ctrl-C caused.
        sys.modules["ray._private.worker"]._worker_logs_enabled = False  # type: ignore[attr-defined]
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        _to_silence.update(("ray", "ray.data", "ray.train"))
    if callable(on_termination) and signal.getsignal(signal.SIGTERM) is not on_termination:
        signal.signal(signal.SIGTERM, on_termination)  # Ray puts its own there, which aborts


def is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def has_joined_cluster() -> bool:
    """Return whether this process has a Ray other than the embedded one."""
    return is_running() and sys.modules["ray"].get_runtime_context().get_node_id() not in _embedded_nodes


def has_detected_its_gpus() -> bool:
    """Return whether the GPUs that Ray counts are whatever it found on this machine."""
    node = sys.modules["ray"].get_runtime_context().get_node_id()
    return node in _embedded_nodes - _nodes_with_given_gpus


def disconnect() -> None:
    """Leave the cluster. An embedded one ends, with all its processes and files."""
    if "ray" in sys.modules and hasattr(sys.modules["ray"], "shutdown"):
        sys.modules["ray"].shutdown()
    while _session_folders:
        shutil.rmtree(folder := _session_folders.pop(), ignore_errors=True)
        if (latest := folder.with_name("session_latest")).is_symlink() and not latest.exists():
            latest.unlink(missing_ok=True)
    while _homes:
        _homes.pop().remove()


def start_embedded(keep_logs: bool = False, **options: Any) -> None:
    os.environ.update(_DEFAULT_ENVIRONMENT | dict(os.environ) | _GUARDS)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray._private import ray_constants

    # The caller may have imported Ray first, and it reads these only once.
    ray_constants.ENABLE_RAY_CLUSTER = False
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    real_home = {"env_vars": dict.fromkeys(_HOME_VARIABLES, str(Path.home()))}
    # It outlives the start, since the head may look for its file a little later.
    home = ScratchFolder()
    _homes.append(home)
    with _home_with_bootstrap_file(home.path), _without_idle_services(keep_logs), _slow_start_explained():
        started = ray.init("local", include_dashboard=False, runtime_env=real_home, **options)
    _embedded_nodes.add(node := ray.get_runtime_context().get_node_id())
    if "num_gpus" in options:
        _nodes_with_given_gpus.add(node)
    if not keep_logs:
        _session_folders.append(Path(started.address_info["session_dir"]))
        home.adopt(_session_folders[-1])  # for a later run to remove, if this one is killed
        atexit.register(disconnect)


@contextmanager
def _without_idle_services(keep_logs: bool) -> Iterator[None]:
    """Keep Ray from starting its API server, autoscaler and metrics processes, which it does even without a
    dashboard.
    """
    idle = ["start_api_server", "start_monitor"]
    if not keep_logs:
        idle.append("start_log_monitor")
    skipped: dict[str, Any] = dict.fromkeys(idle, lambda *_, **__: None)
    with (
        patch.multiple("ray._private.node.Node", **skipped),
        # As in an installation without the dashboard's packages.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        yield


@contextmanager
def _slow_start_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises no narrower kind
        if not any(words in str(error).lower() for words in ("timed out", "failed to start gcs")):
            raise
        raise LengthwiseError(
            f"Ray did not start in the time that it allows itself. The usual cause is a busy machine: this "
            f"one has a load of {psutil.getloadavg()[0]:.0f} on {usable_cores()} cores. Run the command "
            "again when it is quieter, or with --engine local. --verbose keeps Ray's logs."
        ) from error


@contextmanager
def _home_with_bootstrap_file(home: Path) -> Iterator[None]:
    """Point HOME at a folder with an empty ray_bootstrap_config.yaml while Ray starts.

    Without that file, Ray's head queries three clouds' metadata addresses to find out where it runs.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    changes = dict.fromkeys(_HOME_VARIABLES, str(home))
    changes["PYTHONUSERBASE"] = site.getuserbase()  # so that `pip install --user` is still found
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _native_logs_off() -> Iterator[None]:
    """Silence Ray's C++ logs, which bypass Python's logging.

    Standard error is redirected too, since Ray announces the new log level there.
    """
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    saved = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def load_ray_data() -> None:
    """Import Ray Data.

    After a quiet start its logs are silenced only once, so that the caller's later settings are kept.
    """
    import ray.data

    if _to_silence:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.enable_operator_progress_bars = False
        context.print_on_execution_start = False
    while _to_silence:
        logging.getLogger(_to_silence.pop()).setLevel(logging.CRITICAL)
