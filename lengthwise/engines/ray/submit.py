"""Sending a command through the Ray Jobs API, with this package."""

import asyncio
import json
import logging
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import requests
from packaging.requirements import Requirement

from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.engines.ray.attach import package_environment, token_refusal
from lengthwise.engines.ray.job_check import ANSWER

_CONNECT_SECONDS, _CHECK_SECONDS, _POLL_SECONDS = 10, 180, 0.5
_MIN_PYTHON = [3, 11]


def package_requirements() -> list[str]:
    return [written for written in requires("lengthwise") or [] if Requirement(written).marker is None]


def _check_ray(theirs: str) -> None:
    ours = next(each for each in map(Requirement, package_requirements()) if each.name == "ray").specifier
    if not ours.contains(theirs, prereleases=True):
        raise LengthwiseError(
            f"The cluster runs Ray {theirs}, and lengthwise needs {ours}. Change its image."
        )


class Jobs:
    def __init__(self, dashboard: str) -> None:
        if dashboard.startswith("ray://"):
            raise UsageError(f"{dashboard} is a Ray Client address. Give the dashboard's: http://HOST:8265")
        self.url = (dashboard if "://" in dashboard else f"http://{dashboard}").rstrip("/")
        self._check_dashboard()
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(name).setLevel(logging.ERROR)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # the client would prefer them to its argument
            os.environ.pop(name, None)
        try:
            self.client = JobSubmissionClient(self.url)
        except AuthenticationError:
            raise LengthwiseError(token_refusal(self.url)) from None

    def _check_dashboard(self) -> None:
        """Check that a dashboard answers, with a timeout. Ray's own client would wait for ever."""
        try:
            answer = requests.get(f"{self.url}/api/version", timeout=_CONNECT_SECONDS)
            if answer.status_code not in (401, 403):  # behind a token, `lacking` learns the version
                _check_ray(answer.json()["ray_version"])
        except (requests.RequestException, KeyError, TypeError):
            raise LengthwiseError(
                f"No Ray dashboard answers at {self.url}. Check --dashboard (its port is usually 8265), "
                "and any tunnel or port-forward to it."
            ) from None

    def lacking(self, requirements: Sequence[str]) -> dict[str, str | None]:
        """Return the requirements that the cluster's Python doesn't meet, and the versions that it has."""
        name = self._submit(["python", "-m", "lengthwise.engines.ray.job_check", *requirements], {})
        if not self._ended(name, _CHECK_SECONDS):
            self.client.stop_job(name)
            raise LengthwiseError(f"{self.url} ran no job within {_CHECK_SECONDS} s. See its dashboard.")
        logs = self.client.get_job_logs(name)
        answer = next((line for line in logs.splitlines() if line.startswith(ANSWER)), None)
        if answer is None:
            raise LengthwiseError(f"The cluster can't run `python`: {logs[-500:] or self.info(name).message}")
        self.client.delete_job(name)
        found = json.loads(answer.removeprefix(ANSWER))
        if found["python"] < _MIN_PYTHON:
            raise LengthwiseError("The cluster's Python is older than 3.11. Change its image.")
        for written, version in found["packages"].items():
            if Requirement(written).name == "ray" and version:  # which no job can replace
                _check_ray(version)
        return found["packages"]

    def submit(self, words: Sequence[str], install: Sequence[str]) -> str:
        """Submit a job and return its id.

        `words` are a lengthwise command, or a local Python script and its arguments.
        """
        environment: dict[str, Any] = {"pip": list(install)} if install else {}
        if not words[0].endswith(".py"):
            return self._submit(["python", "-m", "lengthwise", *words], environment)
        with tempfile.TemporaryDirectory() as folder:  # the script alone: its neighbours may be private
            script = Path(shutil.copy(words[0], folder)).name
            return self._submit(["python", f"./{script}", *words[1:]], environment | {"working_dir": folder})

    def follow(self, name: str, show: Callable[[str], object]) -> int:
        """Show the job's output as it comes, and return its exit status."""

        async def tail() -> None:
            async for lines in self.client.tail_job_logs(name):
                show(lines)

        asyncio.run(tail())
        self._ended(name, None)
        info = self.info(name)
        if info.status == "SUCCEEDED" or (info.driver_exit_code or 0) > 0:
            return info.driver_exit_code or 0
        raise LengthwiseError(f"The job {name} {info.status.lower()}: {(info.message or '')[-1000:]}")

    def info(self, name: str) -> Any:
        return self.client.get_job_info(name)

    def _submit(self, command: Sequence[str], environment: dict[str, Any]) -> str:
        runtime_env = package_environment() | {"env_vars": {"PYTHONUNBUFFERED": "1"}} | environment
        try:
            return self.client.submit_job(entrypoint=shlex.join(command), runtime_env=runtime_env)
        except RuntimeError as error:
            if "No available agent" not in str(error):
                raise
            raise LengthwiseError(
                f"The head at {self.url} has no agent to run jobs. If another Ray on its machine holds "
                "port 52365, start it with another --dashboard-agent-listen-port."
            ) from None

    def _ended(self, name: str, seconds: float | None) -> bool:
        started = time.monotonic()
        while not self.info(name).status.is_terminal():
            if seconds is not None and time.monotonic() - started > seconds:
                return False
            time.sleep(_POLL_SECONDS)
        return True
