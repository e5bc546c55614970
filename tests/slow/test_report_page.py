"""The reports in headless Chromium."""

import random
from collections import Counter
from pathlib import Path

import pytest
from browser import CHROMIUM, chromium
from support import cli, topic_rows, write_jsonl

import lengthwise
from lengthwise.compare.reports.remedies import remedies_page
from lengthwise.compare.reports.shortening import shortening_page
from lengthwise.length_bias.lengths.audit import audit
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.reports import audit_page

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="no Chromium is on the PATH")]

TRIAL = {"rows": {"training": 900, "validation": 100, "test": 200}, "settings": {}, "seeds": [0]}
LEGEND = """all => all.map(({innerText, firstChild: key}) =>
    [innerText, [key.style.color, key.style.borderTopStyle, key.dataset.marker]])"""
# The words of these elements that are split between two lines.
BROKEN_WORDS = r"""all => all.flatMap(element => {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/--[\w-]+|\w+/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
})"""


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 390, "height": 700})


def audit_report(shortest, next_command=None):
    tally = Counter({(label, least + more): 5 for label, least in shortest.items() for more in range(30)})
    histogram = Histogram.of(tally)
    found = audit(histogram, 510) | {"limit": 512, "unlabelled_rows": 0, "next_command": next_command}
    found["advice"] = {"trials": []}
    return audit_page(found, histogram, "a model")


def variant(method, accuracy, name=None, seconds=1234):
    """A run's figures, all as wide as they get."""
    shares = "accuracy whole_text_accuracy validation_accuracy macro_f1 worst_group_accuracy overlap"
    change = {"difference": -0.123, "interval": [-0.155, -0.101]}
    return dict.fromkeys([*shares.split(), "gap_accuracy", "reverse_accuracy"], accuracy) | {
        **{"name": name or method, "method": method, "keep": 0.5, "kept": 0.5, "has_learnt": True},
        **{"rows": 123_456, "tokens": 12_345_678, "seconds": seconds, "training_seconds": seconds},
        **{"against_whole": change, "against_none": change, "majority_accuracy": 0.5, "hurts": False},
    }


def shortening_report(methods):
    variants = [variant(name, 0.7 + at / 100, f"{name} 0.5", 900) for at, name in enumerate(methods)]
    variants = [variant("whole", 0.85), *variants, variant("linear", 0.9, seconds=5)]
    choice = {"recommended": "linear", "metric": "accuracy", "tolerance": 0.01, "paper": False}
    return shortening_page(TRIAL | choice | {"variants": variants})


def remedies_report():
    found = {
        "variants": [variant("none", 0.7), variant("window", 0.8, "auto"), variant("evidence", 0.75)],
        "validation_groups": [{"label": "bad", "partition": "reverse", "rows": 3}],
        "remedies": {"auto": {"rounds": 2, "replace": True}},
        "length_bias": {"test": {"verdict": "ok"}},
        **{"recommended": "auto", "chosen_by": "worst_group_accuracy", "skipped": {}},
        **{"length_split": 80, "short_class": "bad", "gap_rows": 100, "reverse_rows": 100},
    }
    return remedies_page(TRIAL | found)


REPORTS = {
    "audit": lambda: audit_report(
        {f"class {number}": 15 * number for number in range(23)},
        "lengthwise rebalance reviews.csv -o reviews-rebalanced.csv --text-column body --label-column stars",
    ),
    "shortening": lambda: shortening_report(["attention", "guided", "head-tail"]),
    "remedies": remedies_report,
}


def test_verdicts_differ_and_classes_keep_their_colours(page):
    backgrounds, legends = [], []
    for good, bad in [(10, 60), (60, 10), (10, 10)]:
        page.set_content(audit_report({"好评": good, "差评": bad}).html())
        backgrounds.append(page.locator(".verdict").evaluate("box => getComputedStyle(box).backgroundColor"))
        legends.append(page.locator(".legend li").evaluate_all(LEGEND))
    assert backgrounds[0] == backgrounds[1] != backgrounds[2]
    assert legends[0] == legends[1] == legends[2] and {"好评", "差评"} < dict(legends[0]).keys()
    assert "The plots show" not in page.inner_text("body")


@pytest.mark.parametrize("name", REPORTS)
def test_at_any_width_every_figure_is_in_sight_and_no_word_is_split(page, name):
    page.set_content(REPORTS[name]().html())
    for width in (1280, 1060, 970, 844, 780, 720, 390):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".table").evaluate("box => box.scrollWidth <= box.clientWidth"), width
        assert page.locator("th, .verdict, .note").evaluate_all(BROKEN_WORDS) == [], width
    assert all(image.bounding_box()["width"] > 350 for image in page.locator("img").all())
    assert page.locator(".verdict p").first.bounding_box()["height"] < 90  # three lines
    assert "`" not in page.inner_text("body")


def test_each_series_is_once_in_the_legend_and_looks_like_no_other(page):
    methods = [f"method{number}" for number in range(10)]
    page.set_content(shortening_report(methods).html())
    names, looks = zip(*page.locator(".legend li").evaluate_all(LEGEND), strict=True)
    assert list(names) == [*methods, "whole text", "linear"] and len(set(map(tuple, looks))) == 12
    assert page.locator(".verdict code").all_inner_texts() == ["lengthwise train", "--linear"]


def test_an_audit_says_what_it_leaves_out_and_labels_stay_as_written(page):
    labels = ["`a` <b>", *(f"class {number}" for number in range(22))]
    page.set_content(audit_report({label: 3 * number for number, label in enumerate(labels)}).html())
    assert "The plots show 8 of the 23 classes" in page.inner_text("body")
    assert "'`a` <b>' runs shorter" in page.inner_text(".verdict")


def show_evaluation(page, *words):
    cli("evaluate", *words, "--report", "report.html", "--overwrite")
    page.set_content(Path("report.html").read_text())
    return page.locator(".verdict")


def with_wrong_labels(rows, share, labels):
    draw = random.Random(0)
    return [row | {"label": draw.choice(labels)} if draw.random() < share else row for row in rows]


def test_an_evaluation_leads_with_names_a_judgement_and_the_next_command(page):
    lengthwise.train(topic_rows(150), "router", linear=True)
    colours = set()
    for noise, headline in {0: "Far better than", 0.6: "Better than", 1: "Not clearly better than"}.items():
        rows = with_wrong_labels(topic_rows(300, 1), noise, ["sport", "cooking", "weather"])
        verdict = show_evaluation(page, "router", write_jsonl("tickets.jsonl", rows))
        assert verdict.inner_text().startswith(f"{headline} always answering the commonest class")
        assert verdict.locator("code").last.inner_text().startswith("lengthwise ")
        assert "router" in page.inner_text("h1") and "tickets.jsonl" in page.inner_text("h1")
        colours.add(verdict.evaluate("box => getComputedStyle(box).backgroundColor"))
    assert len(colours) == 3 and page.locator("li", has_text="taken for").first.is_visible()


def test_an_evaluation_of_many_labels_is_short_on_a_phone_and_shows_a_spurious_label(page):
    page.set_viewport_size({"width": 390, "height": 700})
    labels = [f"pending_card_payment_{number}" for number in range(77)]
    rows = [{"text": f"row {number}", "guess": labels[number % 77]} for number in range(3080)]
    rows = with_wrong_labels([row | {"label": row["guess"]} for row in rows], 0.2, labels)
    show_evaluation(page, write_jsonl("one.jsonl", rows), "--prediction-column", "guess")
    size = page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]")
    assert size[0] <= 390 and size[1] < 4000
    rows = [row | {"label": [row["label"]], "guess": [row["guess"]]} for row in rows]
    for row in rows[:418]:
        row["guess"].append("neutral")
    rows[-1]["label"].append("neutral")
    show_evaluation(page, write_jsonl("several.jsonl", rows), "--prediction-column", "guess")
    assert page.locator("li").first.inner_text() == "'neutral' given to 418 rows that lack it"
