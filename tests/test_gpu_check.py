"""The check of a device, run on the CPU."""

import json
import runpy
from pathlib import Path

from lengthwise.methods.scoring.padded import PaddedFirstLayer

SCRIPT = Path(__file__).parents[1] / "benchmarks/gpu_check.py"


def test_it_passes_what_agrees_and_fails_what_does_not(monkeypatch):
    main, real = runpy.run_path(str(SCRIPT))["main"], PaddedFirstLayer.__call__
    monkeypatch.setattr(PaddedFirstLayer, "__call__", lambda *given: real(*given) * 1.001)
    assert main(["--device", "cpu", "--size", "tiny", "--json", "found.json"]) == 1
    checks = json.loads(Path("found.json").read_text())["checks"]
    assert {"scoring", "classifying", "training", "filling", "generating"} <= {own["check"] for own in checks}
    (failed,) = [own for own in checks if not own["passed"]]
    assert (failed["check"], failed["precision"], round(failed["difference"], 4)) == (
        "scoring",
        "full",
        0.001,
    )
