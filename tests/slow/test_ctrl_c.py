"""Ctrl-C stops training on Ray promptly, and leaves the cluster free for the next job."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest
from support import BERT_TINY, topic_rows

import lengthwise

pytestmark = pytest.mark.slow

# The bound leaves room for a busy machine, and is under the 12 seconds that Ray Train waits for a dashboard.
MAX_SECONDS = 9


def test_ctrl_c_stops_training_on_ray_without_waiting_for_a_dashboard(cluster):
    import ray

    sent_at, is_over = [], threading.Event()

    def interrupt_once_it_trains():
        while not is_over.wait(0.05):
            if Path(".model.unfinished/run/latest").exists():
                sent_at.append(time.monotonic())
                os.kill(os.getpid(), signal.SIGINT)
                return

    threading.Thread(target=interrupt_once_it_trains, daemon=True).start()
    options = {"model": BERT_TINY, "epochs": 10_000, "workers": 1, "engine": "ray"}
    try:
        with pytest.raises(KeyboardInterrupt):
            lengthwise.train(topic_rows(200), "model", **options)
    finally:
        is_over.set()
    seconds = time.monotonic() - sent_at[0]
    print(f"Stopped after {seconds:.1f} s")
    assert seconds < MAX_SECONDS

    deadline = time.monotonic() + 60
    while any(group["state"] != "REMOVED" for group in ray.util.placement_group_table().values()):
        assert time.monotonic() < deadline, "the workers' resources are still reserved"
        time.sleep(0.1)
