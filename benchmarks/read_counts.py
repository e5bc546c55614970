"""How many times each process reads the input of `shorten` on Ray, beside the first release. Linux only."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from common import BERT_TINY, CHECKOUT, command, environment_for, released, run_experiments
from scale import tiled

ROWS = 160_000  # a file that is large enough to be surveyed by the workers


def bytes_read(checkout: Path, path: Path) -> dict[str, int]:
    """By the kernel's count, for the command's own process and for all that it starts."""
    words = command("shorten", path, "-o", path.with_suffix(".short"), "--overwrite", "--method", "head")
    words += ["--model", BERT_TINY, *["--engine", "ray"] * (checkout == CHECKOUT)]
    driver, workers = 0, {}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment_for(checkout)) as job:
        while job.poll() is None:
            with suppress(psutil.Error):
                own = psutil.Process(job.pid)
                for child in own.children(recursive=True):
                    with suppress(psutil.Error):
                        workers[child.pid] = (
                            child.io_counters().read_chars if child.name().startswith("ray::") else 0
                        )
                # A process's total would take in its children's, once they have ended.
                driver = max(driver, sum(_of_thread(job.pid, thread.id) for thread in own.threads()))
            time.sleep(0.2)
    if job.returncode:
        raise SystemExit(job.returncode)
    return {"driver": driver, "workers": sum(workers.values())}


def _of_thread(pid: int, thread: int) -> int:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/task/{thread}/io").read_text().split()[1])
    return 0


def read_counts(data: Path, work: Path) -> dict[str, Any]:
    """A run on 200 rows is subtracted, since imports are reads too."""
    small, large = tiled(data, 200, work), tiled(data, ROWS, work)
    found: dict[str, Any] = {"rows": ROWS, "file_bytes": large.stat().st_size}
    for name, checkout in {"now": CHECKOUT, "released": released(work)}.items():
        idle, busy = bytes_read(checkout, small), bytes_read(checkout, large)
        found[name] = {side: (busy[side] - idle[side]) / found["file_bytes"] for side in busy}
    return found


if __name__ == "__main__":
    run_experiments(__doc__, {"read_counts": read_counts})
