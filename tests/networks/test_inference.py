"""What a CPU can show of work on a GPU: how often the host would wait, and what half precision gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSequenceClassification

from lengthwise.core.arrays import bounds_of
from lengthwise.generation.generator import Generator
from lengthwise.generation.settings import Sampling
from lengthwise.generation.spec import GeneratorSpec, Request
from lengthwise.length_bias.remedies.filling import Filler
from lengthwise.networks import devices
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import read_config
from lengthwise.networks.sequence_classifier import SequenceClassifier
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.networks.training.loop import TrainingLoop
from lengthwise.shortening.scoring.padded import PaddedFirstLayer
from lengthwise.shortening.scoring.tables import FirstLayer

CPU, CLASSIFIER = torch.device("cpu"), "AutoModelForSequenceClassification"


class Waits(TorchFunctionMode):
    """Notes each call that would make the host wait for a GPU: it reads values, or their number."""

    READS = frozenset({"__bool__", "__int__", "__float__", "item", "tolist", "cpu", "nonzero", "new_tensor"})

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, given=(), named=None):
        name = getattr(function, "__name__", "")
        indexes = given[1] if name == "__getitem__" and isinstance(given[1], tuple) else given[1:2]
        by_mask = name == "__getitem__" and any(getattr(i, "dtype", None) == torch.bool for i in indexes)
        if name in self.READS or by_mask:
            self.seen.append(name)
        return function(*given, **(named or {}))


def random_sequences(rows, longest=100):
    random = np.random.default_rng(0)
    bounds = bounds_of(random.integers(3, longest, rows))
    ids = random.integers(1000, 9000, bounds[-1], np.int32)
    return Sequences(bounds, ids, np.zeros(len(ids), np.int8))


def with_masks(sequences, tokenizer):
    return sequences.bounds, np.where(sequences.ids % 7 == 0, tokenizer.mask_id, sequences.ids)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_a_classifier_waits_once_for_many_batches_and_fills_them(tiny_model, family):
    folder, sequences, shapes = tiny_model(family, CLASSIFIER), random_sequences(300), []
    network = SequenceClassifier.trained(folder, Tokenizer.load(folder), CPU, None)
    network.model.register_forward_pre_hook(
        lambda _, __, inputs: shapes.append(inputs["input_ids"].shape), with_kwargs=True
    )
    with Waits() as waits:
        found = network.logits(sequences)
    assert waits.seen == ["cpu"] and len(shapes) > 5
    budget = network.inference.budget.tokens
    assert all(budget - length < rows * length <= budget for rows, length in shapes[:-1])

    plain = AutoModelForSequenceClassification.from_pretrained(folder)
    for row in (0, 150, 299):
        alone = torch.from_numpy(sequences.take(np.array([row])).ids).long()[None]
        np.testing.assert_allclose(found[row], plain(alone).logits[0].detach(), atol=1e-4)


def test_the_scorer_and_the_filler_wait_once_for_many_batches(tiny_model):
    folder, sequences = tiny_model("bert", "AutoModelForMaskedLM"), random_sequences(300)
    scorer = PaddedFirstLayer(FirstLayer.read(folder, read_config(folder)), CPU)
    filler = Filler(folder, Tokenizer.load(folder), CPU, None)
    with Waits() as waits, torch.inference_mode():
        scores = scorer(sequences)
        filler.fill(*with_masks(sequences, filler.tokenizer))
    assert waits.seen == ["cpu", "cpu"]
    np.testing.assert_allclose(np.add.reduceat(scores, sequences.bounds[:-1]), 4 * sequences.lengths, 1e-4)


def training_of(folder, examples, epochs, **head):
    network = SequenceClassifier.untrained(folder, ["a", "b"], 0, Tokenizer.load(folder), CPU, False, **head)
    settings = TrainSettings.of(batch_size=4, epochs=epochs, learning_rate=1e-3, dropout=0)
    return TrainingLoop(network, settings, len(examples))


def test_training_waits_only_when_it_notes_the_loss(tiny_model):
    examples = Examples(random_sequences(40, 12), np.arange(40) % 2, np.ones(40, np.float32))
    training = training_of(tiny_model(), examples, 1, class_weights=np.array([1.0, 2.0]))
    with Waits() as waits:
        waited = [len(waits.seen) for _ in training.run(lambda: [examples])]
    assert [step for step, _ in training.losses] == [5, 10]
    assert (np.flatnonzero(np.diff([0, *waited])) + 1).tolist() == [5, 10]


def test_a_stopped_training_has_its_best_weights_and_stays_stopped(tiny_model, tmp_path):
    examples, logits = Examples(random_sequences(8, 12), np.arange(8) % 2), []
    training, merits = training_of(tiny_model(), examples, 9), iter([0.5, 0.9, 0.8, 0.7])
    for step in training.run(lambda: [examples]):
        if step % training.epoch_steps == 0:
            logits.append(training.network.logits(examples.sequences))
            training.keep_if_best(next(merits))
            if training.epochs_since_best == 2:
                training.stop()
    training.save(tmp_path / "state")
    restored = training_of(tiny_model(), examples, 9)
    with (tmp_path / "state").open("rb") as file:
        restored.restore(file)
    assert (restored.step, restored.has_ended, list(restored.run(lambda: [examples]))) == (8, True, [])
    assert np.array_equal(restored.network.logits(examples.sequences), logits[1])
    assert not np.array_equal(logits[1], logits[3])


def test_the_loss_of_several_labels_is_the_sum_of_each_ones(tiny_model):
    flags = np.array([[True, True], [False, True], [False, False]])
    examples = Examples(random_sequences(3), flags)
    network = training_of(tiny_model(), examples, 1, multi_label=True).network
    chances = 1 / (1 + np.exp(-network.logits(examples.sequences)))
    loss = network.summed_loss(network.model, examples, np.arange(3)).item()
    assert loss == pytest.approx(-np.log(np.where(flags, chances, 1 - chances)).sum(), rel=1e-5)
    assert network.model.config.problem_type == "multi_label_classification"


@pytest.mark.parametrize(
    ("device", "half", "dtype"),
    [("cuda", None, torch.float16), ("cuda", False, torch.float32), ("cpu", None, torch.float32)],
)
def test_half_precision_is_the_default_on_a_gpu_alone(device, half, dtype):
    assert devices.inference_dtype(torch.device(device), half) == dtype


@pytest.fixture
def float16_here(monkeypatch):
    monkeypatch.setattr(devices, "half_dtype", lambda device: torch.float16)


def save_overflowing(kind, source, folder, token=None):
    """One token's embedding, or else every one, is past float16's range."""
    model = kind.from_pretrained(source)
    with torch.no_grad():
        model.get_input_embeddings().weight[slice(None) if token is None else token, 0] = 1e5
    model.save_pretrained(folder)
    return str(folder)


def test_only_a_batch_that_overflows_is_repeated_in_float32(tiny_model, tmp_path, float16_here):
    source, sequences = tiny_model("bert", CLASSIFIER), random_sequences(100)
    folder = save_overflowing(AutoModelForSequenceClassification, source, tmp_path, token=999)
    sequences.ids[0] = 999
    half, full = (
        SequenceClassifier.trained(folder, Tokenizer.load(source), CPU, half) for half in (True, False)
    )
    found, expected = half.logits(sequences), full.logits(sequences)
    assert {parameter.dtype for parameter in half.model.parameters()} == {torch.float16}
    is_exact = (found == expected).all(axis=1)
    assert is_exact[0] and is_exact.sum() < 70
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_filling_and_generating_get_over_an_overflow(tiny_model, random_generator, tmp_path, float16_here):
    source = tiny_model("bert", "AutoModelForMaskedLM")
    tokenizer = Tokenizer.load(source)
    folder = save_overflowing(AutoModelForMaskedLM, source, tmp_path / "filler", tokenizer.mask_id)
    masked = with_masks(random_sequences(3), tokenizer)
    half, full = (Filler(folder, tokenizer, CPU, half).fill(*masked) for half in (True, False))
    assert half == full != []

    folder = save_overflowing(AutoModelForCausalLM, random_generator, tmp_path / "generator")
    spec = replace(GeneratorSpec.load(random_generator), model=folder)
    requests, sampling = [Request.of("sport", ["goal"], 0)], Sampling.of(max_new_tokens=4)
    half, full = (Generator(spec, CPU, half).write(requests, sampling) for half in (True, False))
    assert half == full and half[0].tokens
