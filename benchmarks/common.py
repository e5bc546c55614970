"""What the benchmarks share: their data, the command line, and how a result is saved."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
RESULTS = Path(__file__).parent / "results"
BERT_BASE = "google-bert/bert-base-uncased"
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
SMALL_TRAINING = ["--model", BERT_TINY, "--epochs", 2, "--learning-rate", 3e-4, "--batch-size", 32]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with CORPUS/train.parquet and CORPUS/test.parquet")
    return parser


def pin_to_one_core() -> None:
    """Call before torch or a tokenizer is imported."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")


def half_if_faster() -> list[str]:
    """A CPU without instructions for bfloat16 imitates it slowly."""
    import torch

    from lengthwise.networks.training.learner import half_is_faster

    return ["--half"] if half_is_faster(torch.device("cpu")) else []


def texts_of(path: Path) -> list[str]:
    import pyarrow.parquet as pq

    return pq.read_table(path, columns=["text"])["text"].to_pylist()


def command(*words: object) -> list[str]:
    return [sys.executable, "-m", "lengthwise", *map(str, words), "--json"]


def lengthwise(*words: object) -> dict[str, Any]:
    """Run a command as a user would."""
    return json.loads(subprocess.run(command(*words), check=True, stdout=subprocess.PIPE).stdout)


def once(note: Path, *words: object) -> dict[str, Any]:
    """A command's result, with the seconds from its start to its end."""
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        started = time.perf_counter()
        result = lengthwise(*words)
        note.write_text(json.dumps(result | {"command_seconds": time.perf_counter() - started}))
    return json.loads(note.read_text())


def median_seconds(*calls: Callable[[], object], repeats: int, rounds: int = 7) -> list[float]:
    """The calls take turns, so that the machine's other work slows them alike."""

    def cpu_seconds(call: Callable[[], object]) -> float:
        started = time.process_time()
        for _ in range(repeats):
            call()
        return (time.process_time() - started) / repeats

    times = [list(map(cpu_seconds, calls)) for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def peak_resident_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])


def proportional_bytes(pid: int) -> int:
    """The memory of a process and its children, with what they share counted once (PSS)."""
    total = 0
    with suppress(psutil.Error):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def environment_for(checkout: Path) -> dict[str, str]:
    """In which Python imports that checkout's package, wherever it starts."""
    return os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{RESULTS.parent}", "PYTHONSAFEPATH": "1"}


def machine() -> dict[str, Any]:
    cpu = Path("/proc/cpuinfo")
    models = [line for line in cpu.read_text().splitlines() if "model name" in line] if cpu.exists() else []
    import torch

    return {
        "cpu": models[0].partition(":")[2].strip() if models else platform.processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        **{name: bool(torch.cpu.get_capabilities().get(name)) for name in ("avx512_bf16", "avx512_vnni")},
        "cores": os.cpu_count(),
        **{package: version(package) for package in ("torch", "transformers", "ray")},
    }


def save(name: str, result: dict[str, Any]) -> None:
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(result | {"machine": machine()}, indent=2) + "\n")
    print(f"Saved {RESULTS / name}.json")


def row_slice(source: Path, start: int, rows: int, folder: Path) -> Path:
    """Rows of a shuffled Parquet file, as a file of their own."""
    import pyarrow.parquet as pq

    path = folder / f"{source.parent.name}-{source.stem}-{start}-{rows}.parquet"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pq.read_table(source).slice(start, rows), path)
    return path


def run_experiments(
    description: str | None, experiments: dict[str, Callable[[Path, Path], dict[str, Any]]]
) -> None:
    parser = arguments(description)
    parser.add_argument("work", type=Path, help="a folder for models and reports; a rerun continues from it")
    parser.add_argument("--only", nargs="+", choices=list(experiments), default=list(experiments))
    given = parser.parse_args()
    for name in given.only:
        result = json.dumps(experiments[name](given.data, given.work.resolve()))
        save(name, json.loads(result.replace(f"{given.work.resolve()}/", "")))
