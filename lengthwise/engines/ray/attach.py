"""Joining a running cluster, or saying promptly why that fails."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from lengthwise.core.errors import LengthwiseError, UsageError, first_line
from lengthwise.engines.machine import in_submitted_job

_CONNECT_SECONDS, _ANSWER_SECONDS = 5, 30


def package_environment() -> dict[str, Any]:
    """Return a Ray runtime environment that ships this package, so workers run the same code without
    installing it.
    """
    return {"py_modules": [str(Path(__file__).parents[2])], "excludes": ["__pycache__"]}


def token_refusal(address: str) -> str:
    return (
        f"The cluster at {address} refused the token, or none was found. Put its token in RAY_AUTH_TOKEN "
        "or ~/.ray/auth_token. For a cluster without one, set RAY_AUTH_MODE=disabled."
    )


def attach(address: str, logs: dict[str, Any]) -> None:
    import ray

    if "://" in address:
        raise UsageError(
            f"--address takes the head's HOST:PORT, or auto, on a node of the cluster, not {address}. "
            "From elsewhere, use: lengthwise submit --dashboard http://HOST:8265 -- COMMAND"
        )
    in_job = in_submitted_job()
    if not in_job and address != "auto":
        _check_head(address)
    try:
        ray.init(address, runtime_env=None if in_job else package_environment(), **logs)
    except ray.exceptions.AuthenticationError as error:
        raise LengthwiseError(token_refusal(address)) from error
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        if "Version mismatch" in str(error):
            versions = " ".join(str(error).split())
            raise LengthwiseError(
                f"{versions}\nInstall the cluster's versions, or use `lengthwise submit`."
            ) from error
        raise _unreachable(address, first_line(error)) from error


def _check_head(address: str) -> None:
    """Fail quickly if no Ray head answers at the address.

    `ray.init` would retry for minutes in native code that can't be interrupted, so `ray status` tries first
    in a subprocess.
    """
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise UsageError(f"--address takes HOST:PORT, such as 10.0.0.5:6379, or auto, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise _unreachable(address, error.strerror or "no answer") from None
    try:
        asked = subprocess.run(
            [sys.executable, "-m", "ray.scripts.scripts", "status", "--address", address],
            capture_output=True,
            text=True,
            timeout=_ANSWER_SECONDS,
            env=os.environ | {"RAY_py_gcs_connect_timeout_s": "5", "RAY_BACKEND_LOG_LEVEL": "warning"},
        )
    except subprocess.TimeoutExpired:
        raise _unreachable(address, "what listens there is not a Ray head") from None
    if asked.returncode and "uthenticat" in asked.stderr + asked.stdout:
        raise LengthwiseError(token_refusal(address))
    if asked.returncode and "Version mismatch" not in asked.stderr:  # which joining explains
        raise _unreachable(address, "what listens there is not a Ray head")


def _unreachable(address: str, cause: str) -> LengthwiseError:
    return LengthwiseError(
        f"The Ray cluster at {address} can't be joined: {cause}\n"
        "Check --address (its port is usually 6379), or leave it and RAY_ADDRESS out to run on this machine."
    )
