"""Running the command as a process of its own, and watching what it starts."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil


def fresh_environment(**changes):
    """Without what the tests' own Ray has set, so that the command must guard itself."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | changes


class Job:
    def __init__(self, process):
        self.process, self.started = process, set()

    def children(self):
        with suppress(psutil.Error):
            found = psutil.Process(self.process.pid).children(recursive=True)
            self.started.update(found)
            return found
        return []

    def wait_until(self, condition, seconds=240, pause=0.05):
        deadline = time.monotonic() + seconds
        while self.children() is not None and not condition():
            assert self.process.poll() is None, self.process.communicate()
            assert time.monotonic() < deadline, "timed out"
            time.sleep(pause)

    def finish(self, seconds=300):
        output, errors = self.process.communicate(timeout=seconds)
        return self.process.returncode, output, errors

    def survivors(self, seconds=10):
        deadline = time.monotonic() + seconds
        while (alive := list(filter(_is_alive, self.started))) and time.monotonic() < deadline:
            time.sleep(0.1)
        return alive


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _heed_ctrl_c():
    """A shell makes its background jobs, and so their children, ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def job(*words, program=(sys.executable, "-m", "lengthwise"), **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*program, *map(str, words)]
    running = Job(
        subprocess.Popen(
            command,
            env=fresh_environment(**environment),
            start_new_session=True,
            preexec_fn=_heed_ctrl_c,
            **pipes,
        )
    )
    try:
        yield running
    finally:
        running.children()
        running.process.kill()
        for process in running.survivors(0):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        running.process.communicate()
