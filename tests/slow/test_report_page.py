"""The audit's report in headless Chromium."""

from collections import Counter

import pytest
from browser import CHROMIUM, chromium

from lengthwise.methods.lengths.audit import audit
from lengthwise.methods.lengths.histogram import Histogram
from lengthwise.reports.lengths import audit_page

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="no Chromium is on the PATH")]


def report(shortest):
    tally = Counter({(label, least + more): 5 for label, least in shortest.items() for more in range(30)})
    histogram = Histogram.of(tally)
    found = audit(histogram, 510) | {"limit": 512, "unlabelled_rows": 0, "next_command": None}
    return audit_page(found, histogram, "a model").html()


def test_verdicts_differ_classes_keep_their_colours_and_a_phone_shows_everything():
    backgrounds, legends = [], []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 700})
        for good, bad in [(10, 60), (60, 10), (10, 10)]:
            page.set_content(report({"好评": good, "差评": bad}))
            backgrounds.append(
                page.locator(".verdict").evaluate("box => getComputedStyle(box).backgroundColor")
            )
            legends.append(
                page.locator(".legend li").evaluate_all(
                    "all => all.map(key => [key.innerText, key.firstChild.style.borderTopColor])"
                )
            )
        assert backgrounds[0] == backgrounds[1] != backgrounds[2]
        assert legends[0] == legends[1] == legends[2] and {"好评", "差评"} < dict(legends[0]).keys()
        assert all(image.bounding_box()["width"] > 350 for image in page.locator("img").all())
        overlap = page.locator('td[data-column="overlap with the rest"]').first
        box = overlap.bounding_box()
        assert overlap.inner_text() == "100.0%" and box["x"] + box["width"] <= 390
