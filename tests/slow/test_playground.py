"""The playground in headless Chromium."""

import random

import pytest
import requests
from browser import CHROMIUM, chromium
from classification.test_cascade import QUICK, puzzles
from classification.test_embeddings import KINDS, rare_word_rows
from classification.test_out_of_scope import off_topic, short_rows
from classification.test_regression import scored_rows
from playwright.sync_api import expect
from servers import LocalServer, served
from support import FILLER, QUICK_TRAINING, cli, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, Regressor, Shortener
from lengthwise.classification.stages.transformer import views

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="no Chromium is on the PATH")]
expect.set_options(timeout=60_000)

MARKUP = '😀 A <img src=x onerror="document.title=1"> fine <script>film</script> with 𝒳 superb acting & music'
TEXT = "we saw that the referee had some time for the stadium again on monday"


@pytest.fixture
def page():
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        yield page
        assert not faults


@pytest.fixture(scope="module")
def plain(tiny_model):
    classifier = tiny_model("bert", "AutoModelForSequenceClassification")
    return {"model": tiny_model(), "methods": ["attention", "head"], "classifier": classifier}


@pytest.fixture(scope="module")
def server(plain):
    with LocalServer(**plain) as running:
        yield running


def enter(page, url, text):
    page.goto(url)
    expect(page.locator("#short")).not_to_be_empty()
    retype(page, text)


def retype(page, text):
    page.get_by_label("Text").fill(text)
    expect(page.locator("#kept")).to_have_text(text)


def press(page, name):
    page.get_by_role("button", name=name).click()


def classified(url, text, **options):
    return requests.post(f"{url}/v1/classify", json={"inputs": [text], **options}).json()["results"][0]


def card_of(page, title):
    return page.locator("#classes section", has=page.get_by_role("heading", name=title))


def expect_verdict(page, title, result):
    card = card_of(page, title)
    expect(card.locator(".answer")).to_have_text(f"Label: {result['label']}")
    expect(card.locator(".chosen > *")).to_have_text([str(result["label"]), "", f"{result['score']:.1%}"])
    return card


def hold(page, route):
    """Requests to the route wait in the list, until the test lets them through."""
    held = []
    page.route(f"**/v1/{route}", lambda request: held.append(request))
    return held


def wait_for(page, held, count):
    while len(held) < count:
        page.wait_for_timeout(20)


def test_on_ray_serve_with_a_key_and_a_generator_and_markup_stays_text(page, plain, random_generator):
    options = ["--model", plain["model"], "--methods", "attention,head", "--generator", random_generator]
    with served(*options, "--classifier", plain["classifier"], key="key") as server:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_have_text("This server needs its API key. Enter it above.")
        for key, error in [("other", "That API key is wrong."), ("key", "")]:
            page.get_by_label("API key").fill(key)
            press(page, "Use key")
            expect(page.locator("#error")).to_have_text(error)
        expect(page.locator("#method option")).to_have_count(2)
        retype(page, MARKUP)
        for share in (20, 60):
            page.get_by_label("Keep").fill(str(share))
            (expected,) = Shortener(keep=share / 100, model=plain["model"]).shorten([MARKUP])
            expect(page.locator("#kept mark")).to_have_text([MARKUP[a:b] for a, b in expected.spans])
        assert page.locator("#kept").text_content() == page.locator("#heat").text_content() == MARKUP
        assert (
            len(set(page.locator("#heat span").evaluate_all("all => all.map(s => s.style.background)"))) > 5
        )

        press(page, "Classify")
        expect(page.locator("#classes meter")).to_have_count(4)
        page.locator("#label").select_option("sport")
        with page.expect_response("**/v1/generate", timeout=120_000) as generated:
            press(page, "Generate")
        assert generated.value.request.post_data_json["inputs"] == [{"text": MARKUP, "label": "sport"}]
        expect(page.locator("#generated")).to_have_text(generated.value.json()["results"][0]["text"])
        assert (page.locator("img").count(), page.title()) == (0, "lengthwise")
        retype(page, TEXT)
        expect(page.locator("#generated")).to_have_count(0)

        page.get_by_role("link", name="API reference").click()
        expect(page.get_by_text("/v1/shorten").first).to_be_visible()
        assert all(url.startswith((server.url, "data:")) for url in asked), asked


def test_both_verdicts_follow_the_slider_and_go_with_their_text(page, server):
    enter(page, server.url, TEXT)
    page.get_by_label("Method").select_option("head")
    expect(page.locator("#about-method")).to_contain_text("keeps the beginning")
    press(page, "Classify")
    for share, short in [(20, "we saw that"), (40, "we saw that the referee had")]:
        page.get_by_label("Keep").fill(str(share))
        expect(page.locator("#short")).to_have_text(short)
        expect_verdict(page, "as predict gives it", classified(server.url, TEXT))
        expect_verdict(page, "short text", classified(server.url, short))
    hold(page, "shorten")
    page.get_by_label("Text").press("x")
    assert page.locator("#classes section, #kept mark, #heat span").count() == 0
    assert page.locator("#short").text_content() == page.locator("#counts").text_content() == ""


def test_a_late_reply_shows_nothing_and_erases_no_error(page, server):
    enter(page, server.url, TEXT)
    held = hold(page, "classify")
    press(page, "Classify")
    expect(page.locator("#busy")).to_have_text("Classifying…")
    wait_for(page, held, 1)
    page.get_by_label("Text").fill("a" * 100_001)
    too_long = "This text has 100,001 characters, and the server takes 100,000."
    expect(page.locator("#error")).to_have_text(too_long)
    page.unroute_all()  # which lets the held request through
    requests.get(f"{server.url}/v1/info")
    page.wait_for_timeout(500)
    assert (page.locator("#error").text_content(), page.locator("#classes section").count()) == (too_long, 0)
    expect(page.locator("#busy")).to_be_empty()


def test_errors_are_sentences_and_leave_no_result_behind(page, plain):
    with LocalServer(**plain) as server:
        enter(page, server.url, TEXT)
        page.route("**/v1/classify", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
        press(page, "Classify")
        expect(page.locator("#error")).to_contain_text("no proper answer (status 502)")
        page.unroute_all()
        press(page, "Classify")
        expect(page.locator("#classes meter")).to_have_count(4)
        expect(page.locator("#error")).to_be_empty()
    page.get_by_label("Keep").fill("80")
    expect(page.locator("#busy")).to_be_empty()
    expect(page.locator("#error")).to_have_text(
        "The server can't be reached. Check that it is running, and then try again."
    )
    assert (
        page.locator("#classes section, #kept mark").count() == 0
        and not page.locator("#short").text_content()
    )


def test_after_a_restart_the_page_shows_the_new_server_and_no_old_error(page, plain):
    with LocalServer(**plain) as server:
        enter(page, server.url, TEXT)
        page.get_by_label("Method").select_option("head")
    page.get_by_label("Keep").fill("20")
    expect(page.locator("#error")).to_contain_text("can't be reached")
    with LocalServer(port=server.port, **plain | {"methods": ["random", "head-tail", "head"]}):
        press(page, "Classify")
        expect(page.locator("#classes meter")).to_have_count(4)
        expect(page.locator("#error")).to_be_empty()
        expect(page.locator("#method option")).to_have_text(["random", "head-tail", "head"])
        expect(page.locator("#short")).to_have_text("we saw that")


def test_entering_a_key_keeps_the_choices(page, plain):
    with LocalServer(**plain) as server:
        enter(page, server.url, TEXT)
        page.get_by_label("Method").select_option("head")
    with LocalServer(port=server.port, key="key", **plain):
        page.get_by_label("Keep").fill("20")
        page.get_by_label("API key").fill("key")
        press(page, "Use key")
        expect(page.locator("#short")).to_have_text("we saw that")


def test_a_hung_request_ends_in_an_error_and_can_be_tried_again(page, server):
    page.clock.install()
    enter(page, server.url, TEXT)
    held = hold(page, "classify")
    press(page, "Classify")
    wait_for(page, held, 1)
    page.clock.fast_forward(121_000)
    expect(page.locator("#error")).to_contain_text("no answer in 120 seconds")
    expect(page.locator("#busy")).to_be_empty()
    page.unroute_all()
    press(page, "Try again")
    expect(page.locator("#classes meter")).to_have_count(4)


def test_a_model_for_pairs_gets_a_second_box_and_a_working_example(page, plain):
    rows = [{"text": TEXT, "pair": row["text"], "label": row["label"]} for row in topic_rows(150)]
    lengthwise.train(rows, "model", linear=True, text_column="text", pair_column="pair")
    with LocalServer(**plain | {"classifier": "model"}) as server:
        page.goto(server.url)
        for pair, label in [("😀 butter in the oven", "cooking"), ("rain and frost", "weather")]:
            page.get_by_label("Pair", exact=True).fill(pair)
            page.get_by_label("Keep").fill("100")
            press(page, "Classify")
            expect(page.locator(".answer")).to_have_text([f"Label: {label}"] * 2)
            expect(page.locator("#kept mark").last).to_have_text(pair)

        page.get_by_role("link", name="API reference").click()
        page.get_by_text("/v1/classify").first.click()
        press(page, "Try it out")
        with page.expect_response("**/v1/classify") as example:
            press(page, "Execute")
        assert example.value.status == 200


def test_the_evidence_quotes_only_words_that_the_model_read(page, plain):
    rows = write_jsonl("rows.jsonl", topic_rows(120))
    cli("train", rows, "-o", "model", *QUICK_TRAINING, "--shorten", "head-tail", "--keep", 0.3)
    with LocalServer(**plain | {"classifier": "model"}) as server:
        enter(page, server.url, TEXT)
        press(page, "Classify")
        card = card_of(page, "as predict gives it")
        read = card.locator(".read").inner_text().split()
        quoted = " ".join(card.locator(".evidence li").all_inner_texts()).replace("…", " ").split()
        assert quoted == read and read[0] == "we" and read[-1] == "monday" and "referee" not in read


def test_several_labels_and_an_abstention_are_shown_as_such(page, plain):
    rows = topic_rows(600)
    both = [
        {"text": f"{first['text']} {second['text']}", "label": sorted({first["label"], second["label"]})}
        for first, second in zip(
            rows[:300], topic_rows(300, seed=1, labels=("sport", "cooking")), strict=True
        )
    ]
    lengthwise.train(both, "several", linear=True)
    with LocalServer(**plain | {"classifier": "several"}) as server:
        enter(page, server.url, text := "the referee saw a goal, in the storm and the rain")
        press(page, "Classify")
        expect(card_of(page, "as predict gives it").locator(".chip")).to_have_count(2)
        card, result = card_of(page, "as predict gives it"), classified(server.url, text, explain=True)
        expect(card.locator(".chip")).to_have_text(sorted(result["label"], key=result["scores"].get)[::-1])
        expect(card).to_contain_text("A label needs a score of at least")
        for label, clause in {"sport": "the referee saw a goal", "weather": "the storm and the rain"}.items():
            expect(card.locator(f'.note:has-text("Evidence for {label}") + ul li').first).to_contain_text(
                clause
            )
    vague = [row | {"text": f"we saw {number}"} for number, row in enumerate(rows)]
    lengthwise.train(rows + vague, "careful", linear=True, min_precision=0.95)
    with LocalServer(**plain | {"classifier": "careful"}) as server:
        unsure = next(row["text"] for row in vague if classified(server.url, row["text"])["abstained"])
        enter(page, server.url, unsure)
        press(page, "Classify")
        expect(page.locator(".answer").first).to_contain_text(
            "No answer: the model abstains under a score of"
        )
        expect(page.locator(".chosen")).to_have_count(0)


def classify(page, text):
    page.get_by_label("Text").fill(text)
    press(page, "Classify")
    return card_of(page, "as predict gives it")


def test_an_abstention_never_says_that_the_linear_model_was_sure(page):
    draw = random.Random(0)
    vague = [" ".join(draw.choices(FILLER, k=4)) for _ in range(200)]
    rows = [row for half in (0, 1, 2) for row in rare_word_rows(half)]
    rows += [{"text": text, "label": draw.choice(list(KINDS))} for text in vague]
    for stages in ("linear,embeddings", "linear"):
        lengthwise.train(rows, stages, stages=stages, min_precision=0.9)
        labels = Classifier.load(stages).predict(vague)
        with LocalServer(classifier=stages, methods=[]) as server:
            page.goto(server.url)
            for text in [text for text, label in zip(vague, labels, strict=True) if label is None][:5]:
                expect((card := classify(page, text)).locator(".answer")).to_contain_text("No answer")
                expect(card).not_to_contain_text("sure enough")
            assert ("embedding model" in card.inner_text()) == ("embeddings" in stages)


@pytest.mark.parametrize(("first", "second"), [("claim", "evidence"), ("premise", "hypothesis")])
def test_each_box_of_a_pair_names_its_column_and_the_claim_is_in_the_right_one(page, first, second):
    rows = [{first: TEXT, second: row["text"], "label": row["label"]} for row in topic_rows(60)]
    lengthwise.train(rows, "model", linear=True, text_column=first, pair_column=second)
    with LocalServer(classifier="model", methods=[]) as server:
        page.goto(server.url)
        expect(page.locator("#text-name")).to_contain_text(first)
        expect(page.locator("#pair-name")).to_contain_text(second)
        claim = page.locator("#text" if first == "claim" else "#pair")
        expect(claim).to_have_value("The battery lasts a long time.")


def test_moving_the_slider_over_a_long_text_does_not_freeze_the_page(page, server):
    """A freeze grows with the square of the length. This compares CPU time, which other work leaves alone."""
    (session := page.context.new_cdp_session(page)).send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_seconds():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    seconds = {}
    for copies in (70, 700):
        enter(page, server.url, " ".join([TEXT] * copies))
        before = busy_seconds()
        page.get_by_label("Keep").fill("50")
        expect(page.locator("#counts")).to_have_text(f"{7 * copies:,} of {14 * copies:,} tokens")
        seconds[copies] = busy_seconds() - before
    assert seconds[700] < 30 * seconds[70], seconds


def test_a_number_and_a_rejection_are_shown_as_such_on_a_phone_with_no_shortening(page):
    page.set_viewport_size({"width": 390, "height": 400})
    lengthwise.train(rows := scored_rows(300), "scorer", linear=True)
    with LocalServer(classifier="scorer", methods=[]) as server:
        page.goto(server.url)
        answer = classify(page, rows[0]["text"]).locator(".answer")
        (expected,) = Regressor.load("scorer").predict([rows[0]["text"]])
        expect(answer).to_have_text(f"Prediction: {expected:.4g}")
        expect(answer).to_be_in_viewport()
        expect(page.get_by_label("Keep")).to_be_hidden()
    lengthwise.train(
        short_rows(450, 0) + off_topic(100, 0), "router", linear=True, out_of_scope_label="other"
    )
    with LocalServer(classifier="router", methods=[]) as server:
        page.goto(server.url)
        expect(classify(page, "a mortgage or a loan").locator(".answer")).to_contain_text("Out of scope")
        expect(page.locator(".chosen, .evidence")).to_have_count(0)


def test_an_empty_text_gets_no_verdict(page, server):
    enter(page, server.url, TEXT)
    page.get_by_label("Text").fill(" \n")
    expect(page.get_by_role("button", name="Classify")).to_be_disabled()
    assert page.locator("#busy").text_content() == page.locator("#short").text_content() == ""


def test_on_a_phone_a_long_text_hides_neither_counts_nor_classify(page, server):
    page.set_viewport_size({"width": 390, "height": 700})
    enter(page, server.url, " ".join([TEXT] * 100))
    expect(page.locator("#counts")).to_have_text("420 of 1,400 tokens")
    for shown in (page.locator("#counts"), page.get_by_role("button", name="Classify")):
        expect(shown).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator("#unfitted")).to_have_text("train --shorten guided or train --shorten evidence")


def test_with_a_fitted_shortener(page, plain):
    rows = topic_rows(300)
    guided = Shortener("guided", 0.15, model=plain["model"])
    guided.fit([row["text"] for row in rows], [row["label"] for row in rows]).save("guide")
    with LocalServer(**plain | {"methods": ["attention", "guided"], "shortener": "guide"}) as server:
        enter(page, server.url, TEXT)
        page.get_by_label("Method").select_option("guided")
        page.get_by_label("Keep").fill("15")
        expect(page.locator("#short")).to_have_text(guided.shorten([TEXT])[0].text)
        expect(page.locator("#short")).to_contain_text("referee")
        expect(page.locator("#unfitted")).to_have_text("train --shorten evidence")


def test_with_a_classifier_that_carries_its_own_shortener(page, plain):
    rows = write_jsonl("rows.jsonl", topic_rows(120))
    cli("train", rows, "-o", "model", *QUICK_TRAINING, "--shorten", "head", "--keep", 0.2)
    with LocalServer(**plain | {"classifier": "model"}) as server:
        enter(page, server.url, TEXT)
        press(page, "Classify")
        usual = expect_verdict(page, "as predict gives it", classified(server.url, TEXT))
        expect(usual.locator(".read")).to_have_text("we saw that")
        expect(usual).to_contain_text(f"It read {classified(server.url, TEXT)['tokens_read']} tokens:")
        expect(page.locator("#classes h2").first).to_contain_text("as predict gives it")
        short = page.locator("#short").text_content()
        for title, source in [("whole text", TEXT), ("short text", short)]:  # neither is shortened again
            card = expect_verdict(page, title, classified(server.url, source, whole_text=True))
            expect(card).to_contain_text("It read all of it")


def test_a_cascade_shows_who_answered_and_the_evidence(page, plain, monkeypatch):
    monkeypatch.setattr(views, "_MIN_TRAINING_ROWS", 1)
    options = QUICK | {"stages": "linear,transformer", "epochs": 6, "validation": puzzles(300, 1)}
    assert lengthwise.train(puzzles(800), "model", budget=0.3, **options)["kind"] == "cascade"
    easy, *_, hard = (row["text"] for row in puzzles(10, 3))
    with LocalServer(**plain | {"classifier": "model"}) as server:
        for text, who in [(easy, "linear model was sure enough"), (hard, "transformer read the text too")]:
            enter(page, server.url, text)
            press(page, "Classify")
            result = classified(server.url, text, explain=True)
            card = expect_verdict(page, "as predict gives it", result)
            expect(card).to_contain_text(who)
            assert (text in server.sent_to_classify) == (text == hard)  # only a hard row needs a replica
            assert result["evidence"]
            expect(card.locator(".evidence li")).to_have_text(
                [clause["text"] for clause in result["evidence"]]
            )


def test_a_text_in_another_language_brings_a_warning_that_goes_with_it(page, server):
    enter(page, server.url, "Der Wasserkocher ist schnell und leise, aber der Deckel hält nicht.")
    expect(page.locator("#warning")).to_contain_text("xlm-roberta-base")
    retype(page, TEXT)
    expect(page.locator("#warning")).to_be_empty()


def test_it_starts_with_no_arguments_and_says_how_to_enable_the_rest():
    with served() as server:
        shortened = requests.post(f"{server.url}/v1/shorten", json={"inputs": ["A fine and moving film."]})
        assert shortened.json()["results"][0]["tokens_out"] == 3
        german = "Der Wasserkocher ist schnell und leise, aber der Deckel hält nicht."
        (whole,) = requests.post(f"{server.url}/v1/shorten", json={"inputs": [german]}).json()["results"]
        assert whole["text"] == german and "returned whole" in whole["warning"]
        for route, body, option in [
            ("classify", {"inputs": ["a"]}, "--classifier"),
            ("generate", {"inputs": [{"text": "a"}]}, "--generator"),
            ("shorten", {"inputs": ["a"], "method": "guided"}, "--shortener"),
        ]:
            assert option in requests.post(f"{server.url}/v1/{route}", json=body).json()["error"]
