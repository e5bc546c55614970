"""The manual against the product: its links, its generated reference, and what `--help` says."""

import re
import runpy
import tomllib

import pytest
from support import ROOT, cli
from typer.main import get_command

import lengthwise
from lengthwise.cli import app

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
README = (ROOT / "README.md").read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the repository, as its file and its anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_links_and_anchors_resolve():
    links = [(page, *link) for page in PAGES for link in links_of(page)]
    broken = [
        f"{page.relative_to(ROOT)} links to {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert len(links) > 100 and broken == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links_of(index)} == {index}


def test_pages_that_the_code_names_exist():
    folders = ("lengthwise", "benchmarks", "examples", "pipelines", "cluster", "serve")
    sources = [
        path for folder in folders for kind in ("py", "yaml") for path in ROOT.glob(f"{folder}/**/*.{kind}")
    ]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_reference_of_options_is_current():
    script = runpy.run_path(str(ROOT / "docs/scripts/write_reference.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["page"](), "Run: python docs/scripts/write_reference.py"


def test_the_readme_the_help_and_the_package_say_what_this_is_in_the_same_words():
    sentence = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["description"]
    assert README.split("\n\n")[1] == lengthwise.__doc__ == sentence
    assert sentence in " ".join(cli("--help").stdout.split())


def test_the_readme_and_the_help_group_every_command_by_the_same_jobs():
    rows = re.findall(r"^\| (.+) \| (`.+`) \|$", README.partition("## Commands")[2], re.MULTILINE)
    in_readme = [(job, re.findall(r"`(.+?)`", commands)) for job, commands in rows]
    panels = re.findall(r"╭─ (.+?) ─+╮\n(.*?)╰", cli("--help").stdout, re.DOTALL)
    in_help = [(job, re.findall(r"^│ (\S+)", body, re.MULTILINE)) for job, body in panels if job != "Options"]
    assert in_help == in_readme
    assert {name for _, names in in_help for name in names} == set(get_command(app).commands)


@pytest.mark.parametrize(
    "command", ["", "train", "evaluate", "compare", "compare shortening", "serve", "submit"]
)
def test_help_shows_no_python_types(command):
    shown = cli(*command.split(), "--help").stdout
    assert "--help" in shown and re.findall(r"<[a-z][^>\s]*>", shown) == []
