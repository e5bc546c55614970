"""The playground in headless Chromium."""

import shutil

import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from servers import served

from lengthwise import Shortener

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="no Chromium is on the PATH")]

TEXT = '😀 A <img src=x onerror="document.title=1"> fine <script>film</script> with 𝒳 superb acting & music'
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def test_it_shortens_classifies_and_generates_and_markup_stays_text(tiny_model, random_generator):
    options = ["--model", tiny_model(), "--methods", "attention,head", "--generator", random_generator]
    classifier = tiny_model("bert", "AutoModelForSequenceClassification")
    with served(*options, "--classifier", classifier, key="key") as server, sync_playwright() as playwright:
        page, asked = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(server.url)
        page.get_by_label("API key").fill("key")
        page.get_by_label("API key").press("Enter")
        expect(page.locator("#method option")).to_have_count(2)
        page.get_by_label("Text").fill(TEXT)
        for share in (20, 60):
            page.get_by_label("Keep").fill(str(share))
            (expected,) = Shortener(keep=share / 100, model=tiny_model()).shorten([TEXT])
            expect(page.locator("#kept mark")).to_have_text([TEXT[a:b] for a, b in expected.spans])
        assert page.locator("#kept").text_content() == page.locator("#heat").text_content() == TEXT
        assert (
            len(set(page.locator("#heat span").evaluate_all("all => all.map(s => s.style.background)"))) > 5
        )
        assert (page.locator("img").count(), page.title()) == (0, "lengthwise")

        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#classes meter")).to_have_count(2)
        page.get_by_role("button", name="Generate").click()
        expect(page.locator("#generated")).not_to_be_empty(timeout=60_000)
        page.get_by_role("link", name="API reference").click()
        expect(page.get_by_text("/v1/shorten").first).to_be_visible(timeout=30_000)
        assert all(url.startswith((server.url, "data:")) for url in asked), asked


def test_it_starts_with_no_arguments_and_says_how_to_enable_the_rest():
    with served() as server:
        shortened = requests.post(f"{server.url}/v1/shorten", json={"inputs": ["A fine and moving film."]})
        assert shortened.json()["results"][0]["tokens_out"] == 3
        for route, body, option in [
            ("classify", {"inputs": ["a"]}, "--classifier"),
            ("generate", {"inputs": [{"text": "a"}]}, "--generator"),
            ("shorten", {"inputs": ["a"], "method": "guided"}, "--shortener"),
        ]:
            assert option in requests.post(f"{server.url}/v1/{route}", json=body).json()["error"]
