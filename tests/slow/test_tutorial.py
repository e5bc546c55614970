"""The commands of the tutorial and the README, run as they stand."""

import json
import re
import runpy

import pytest
from processes import fresh_environment
from support import ROOT

pytestmark = pytest.mark.slow


def outputs_of(page, folder):
    """What each of a page's examples prints now, by its code."""
    script = runpy.run_path(str(ROOT / "docs/scripts/run_examples.py"))
    rerun = script["with_outputs"]((ROOT / page).read_text(encoding="utf-8"), folder, fresh_environment())
    examples = script["EXAMPLE"].findall(rerun)
    not_run = re.findall(r"```sh\n(.*?)```", script["EXAMPLE"].sub("", rerun), re.DOTALL)
    # Only the install, and an example that needs a chat server, may lack an output.
    assert all("pip install" in code or "--teacher-url" in code for code in not_run)

    def output_of(words):
        (output,) = [output for _, code, output in examples if words in code]
        return output

    return output_of


def accuracy_in(output):
    return float(re.search(r"Test accuracy: ([\d.]+)%", output)[1])


def test_the_tutorial_goes_from_a_csv_file_to_a_served_model(tmp_path):
    output_of = outputs_of("docs/tutorial.md", tmp_path)
    assert 70 < accuracy_in(output_of("--linear")) < accuracy_in(output_of("--stages linear,embeddings"))
    assert "text,prediction,score,answered_by" in output_of("predictions.csv")
    assert (tmp_path / "demo/report.html").exists()
    assert json.loads(output_of("curl"))["results"][0]["label"] == "positive"


def test_the_readmes_commands_run(tmp_path):
    output_of = outputs_of("README.md", tmp_path)
    assert accuracy_in(output_of("lengthwise train")) > 70
    assert "Biased" in output_of("lengthwise audit")
    assert "2,000 rows" in output_of("--engine ray")
