"""Prompts, the loss and sampling, against transformers."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from lengthwise import UsageError
from lengthwise.generation.generator import Generator
from lengthwise.generation.keywords import read_keywords
from lengthwise.generation.language_model import LanguageModel
from lengthwise.generation.sampling import draw
from lengthwise.generation.settings import GeneratorSettings, Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.training.examples import Examples

CPU = torch.device("cpu")
WORDS = ["oven", "referee", "Stadium", "unbelievably", "frost", "1,000", "rain"]
REQUESTS = [Request.of(["sport", None, "cooking"][n % 3], WORDS[n % 7 :], 0, n) for n in range(12)]
PLAIN = {"repetition_penalty": 1, "label_guidance": 1, "keyword_boost": 0, "max_new_tokens": 40}


@pytest.fixture(scope="module")
def generator(random_generator):
    return Generator(GeneratorSpec.load(random_generator), CPU)


@pytest.fixture(scope="module")
def reference(random_generator):
    return transformers.AutoModelForCausalLM.from_pretrained(random_generator).eval()


@pytest.fixture(scope="module")
def prompter(generator):
    return generator.spec.prompter


def test_an_example_is_label_keywords_and_text_with_the_loss_on_the_text(
    random_generator, prompter, reference
):
    rows = [("sport", ["goal"], "A late goal <|endoftext|> won."), ("cooking", ["oven", "hot"], "Hot.")]
    sequences = prompter.examples(rows, seed=0, blank_share=0, max_length=64)
    first, backend = sequences.take(np.array([0])), prompter.tokenizer.backend
    assert backend.decode(first.ids[first.types == 0].tolist()) == "Label: sport\nKeywords: goal\nText:"
    assert backend.decode(first.ids[first.types == 1].tolist()) == " " + rows[0][2]
    assert np.flatnonzero(first.ids == 50256).tolist() == [len(first.ids) - 1]

    ids, types, mask, _ = map(torch.from_numpy, sequences.padded(np.arange(2), 0))
    expected = reference(ids, attention_mask=mask, labels=ids.masked_fill(types == 0, -100)).loss.item()
    model = LanguageModel.pretrained(random_generator, prompter.tokenizer, CPU, False)
    assert model.scores(model.tally(Examples(sequences, np.zeros(2))))["loss"] == pytest.approx(
        expected, rel=1e-5
    )


def test_gelu_runs_as_one_kernel(generator, reference):
    assert reference.config.activation_function == "gelu_new"
    assert generator.model.config.activation_function == "gelu_pytorch_tanh"


def test_a_share_of_the_labels_is_blank_and_a_cut_text_has_no_end(prompter):
    rows = [("sport", ["goal"], f"text {n} " * 40) for n in range(400)]
    ids = prompter.examples(rows, seed=0, blank_share=0.15, max_length=32).ids.reshape(400, 32)
    assert 40 < sum("sport" not in prompter.tokenizer.backend.decode(row.tolist()) for row in ids) < 80
    assert 50256 not in ids


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        (
            {"repetition_penalty": 3, "penalize_prompt": True, "min_new_tokens": 9},
            {"repetition_penalty": 3.0},
        ),
        ({"label_guidance": 3}, {"guidance_scale": 3.0}),
    ],
)
def test_a_greedy_batch_equals_transformers_one_by_one(generator, prompter, reference, ours, theirs):
    sampling = Sampling(**PLAIN | ours, temperature=0)
    for request, written in zip(REQUESTS, generator.write(REQUESTS, sampling), strict=True):
        prompt = prompter.prompt(request.label, request.keywords, request.seed, 200)
        options = theirs | sampling.model_dump(include={"max_new_tokens", "min_new_tokens"})
        if "guidance_scale" in theirs:
            options["negative_prompt_ids"] = torch.tensor([prompt.unlabelled_ids])
        ids = reference.generate(torch.tensor([prompt.ids]), do_sample=False, **options)[0, len(prompt.ids) :]
        expected = prompter.text(ids.tolist())
        is_drawn_again = not any(map(str.isalpha, expected))
        assert (written.text == expected) != is_drawn_again


def test_tokens_are_drawn_with_transformers_probabilities():
    logits = 2 * torch.randn(1, 100, generator=torch.Generator().manual_seed(0))
    expected = logits
    for warper in (
        transformers.TemperatureLogitsWarper(0.9),
        transformers.TopKLogitsWarper(30),
        transformers.TopPLogitsWarper(0.7),
    ):
        expected = warper(None, expected)
    drawn = draw(logits.expand(5000, -1), torch.arange(5000) / 5000, Sampling.chosen(paper=True))
    assert torch.allclose(drawn.bincount(minlength=100) / 5000, expected.softmax(-1)[0], atol=5e-4)


def test_the_seed_alone_decides_a_text_however_it_is_batched(generator):
    sampling = Sampling(max_new_tokens=60)
    together = generator.write(REQUESTS, sampling)
    assert together == [generator.write([request], sampling)[0] for request in REQUESTS]
    assert together[::-1] == generator.write(REQUESTS[::-1], sampling)
    assert len({each.text for each in together}) == 12 and len({each.tokens for each in together}) > 3


def test_a_strong_boost_uses_every_keyword_whole(generator):
    (written,) = generator.write(REQUESTS[:1], Sampling(**PLAIN | {"keyword_boost": 20}))
    assert all(word in written.text for word in WORDS[:5])


def test_an_overlong_prompt_is_cut_and_too_many_new_tokens_are_refused(generator):
    requests = [Request.of("sport", WORDS * count, 0) for count in (1, 100)]
    assert [each.prompt_was_cut for each in generator.write(requests, Sampling())] == [False, True]
    with pytest.raises(UsageError, match="Lower max_new_tokens"):
        generator.write(requests, Sampling(max_new_tokens=256))


@given(
    text=st.text("ab \n", max_size=8),
    leak=st.sampled_from(["\nKeywords:", "\nText:", "\nLabel:", "<|endoftext|>"]),
)
def test_no_heading_or_special_token_leaks(prompter, text, leak):
    assert (
        prompter.text([*prompter.tokenizer.encode([text + leak + " more"])[1].tolist(), 50256])
        == text.strip()
    )


@pytest.mark.parametrize(
    "written", ["good, 1,000 times", '["good", "1,000 times"]', ["good", None, "1,000", "times"]]
)
def test_keywords_are_read_as_people_and_files_write_them(written):
    assert read_keywords(written) == ["good", "1,000", "times"]


def test_the_papers_settings_yield_to_given_ones():
    training = GeneratorSettings.chosen(paper=True, epochs=1)
    assert (training.model, training.epochs, training.blank_labels) == ("openai-community/gpt2-medium", 1, 0)
    sampling = Sampling.chosen(paper=True, max_new_tokens=50)
    assert (sampling.min_new_tokens, sampling.repetition_penalty, sampling.keyword_boost) == (50, 3, 0)


@pytest.mark.parametrize(
    ("device", "layers", "width", "tokens"),
    [("cpu", 2, 128, 2048), ("cpu", 12, 768, 2048), ("cpu", 24, 1024, 768), ("cuda", 24, 1024, 65536)],
)
def test_a_cpu_trains_a_large_model_in_smaller_slices(device, layers, width, tokens):
    assert TokenBudget.for_training(torch.device(device), layers, width).tokens == tokens
