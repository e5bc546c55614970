"""Time and memory of each method on one text, up to the longest that is allowed."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from common import arguments, peak_resident_bytes, save, texts_of

from lengthwise.core.reading_settings import MAX_CHARACTERS

METHODS = ("attention", "guided", "similarity", "head", "head-tail", "random")
SIZES = (MAX_CHARACTERS // 4, MAX_CHARACTERS)


def measured(method: str, path: Path) -> list[dict]:
    from lengthwise import Shortener

    texts, shortener, found = texts_of(path)[:2000], Shortener(method), []
    if method == "guided":
        shortener.fit(texts[:200], [number % 2 for number in range(200)])
    shortener.shorten(texts[-20:])
    before = psutil.Process().memory_info().rss
    for size in SIZES:
        text = " ".join(texts)[:size]
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        started = time.perf_counter()
        shortener.shorten([text])
        seconds, added = time.perf_counter() - started, peak_resident_bytes(os.getpid()) - before
        found.append({"characters": size, "seconds": seconds, "added_mb": added / 1e6})
    return found


if __name__ == "__main__":
    path, results = arguments(__doc__).parse_args().data / "imdb/test.parquet", {}
    for method in METHODS:
        with ProcessPoolExecutor(1) as fresh_process:
            results[method] = fresh_process.submit(measured, method, path).result()
        print(method, results[method], flush=True)
    save("long_texts", results)
