"""`lengthwise shorten` over all IMDB test reviews: time, how busy the cores are, and an actor's memory."""

import json
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil
from common import arguments, command, peak_resident_bytes, save


def main() -> None:
    data = arguments(__doc__).parse_args().data
    peaks: dict[int, int] = {}
    busy: list[list[float]] = []
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        words = command(
            "shorten", data / "imdb/test.parquet", "-o", f"{folder}/short.parquet", "--engine", "ray"
        )
        with subprocess.Popen(words, stdout=subprocess.PIPE) as job:
            while job.poll() is None:
                load = psutil.cpu_percent(interval=1, percpu=True)
                with suppress(psutil.Error, OSError, StopIteration):
                    children = psutil.Process(job.pid).children(recursive=True)
                    actors = [child for child in children if "MapWorker" in " ".join(child.cmdline())]
                    peaks |= {actor.pid: peak_resident_bytes(actor.pid) for actor in actors}
                    busy += [load] if actors else []
            result = json.loads(job.communicate()[0])
    del result["output"]
    result |= {
        "command_seconds": time.perf_counter() - started,
        "busy_share_by_core": [sum(core) / len(core) / 100 for core in zip(*busy, strict=True)],
        "actor_peak_resident_gb": [peak / 1e9 for peak in peaks.values()],
    }
    print(result)
    save("pipeline_speed", result)


if __name__ == "__main__":
    main()
