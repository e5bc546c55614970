"""The package, installed outside the checkout, runs a job."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from processes import job
from support import read_jsonl, write_jsonl

from lengthwise import Shortener

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_shortens(source, tmp_path, tiny_model, reviews):
    venv.create("own", with_pip=True)
    python = tmp_path / "own/bin/python"
    if source == "wheel":
        shutil.copytree(CHECKOUT, "copy", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", "copy")
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        *Path().glob("dist/*.whl") if source == "wheel" else [f"git+{CHECKOUT.as_uri()}"],
    )
    # It borrows the dependencies, which take minutes to install, but not the link to the checkout.
    (packages,) = tmp_path.glob("own/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import lengthwise; print(lengthwise.__file__)").startswith(str(packages))
    assert (packages / "lengthwise/reports/page.jinja").is_file()

    texts = [text for text, _ in reviews]
    write_jsonl("in.jsonl", [{"text": text} for text in texts])
    with job(
        "shorten",
        "in.jsonl",
        "-o",
        "out.jsonl",
        "--model",
        tiny_model(),
        program=[python.with_name("lengthwise")],
    ) as running:
        status, _, errors = running.finish()
    assert status == 0, errors
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [result.text for result in expected]
