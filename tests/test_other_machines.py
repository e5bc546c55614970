"""GPUs and Windows, each on a stand-in."""

import ntpath
from pathlib import Path

import numpy as np
import pytest
import torch
from support import topic_rows

from lengthwise import LengthwiseError
from lengthwise.corpus.workspace import locked
from lengthwise.engines.ray.start import _home_with_bootstrap_file
from lengthwise.networks.devices import pick_device, usable_gpus
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.networks.sequence_classifier import SequenceClassifier
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.networks.training.loop import TrainingLoop


@pytest.mark.parametrize(
    ("built_for", "cards", "usable"),
    [
        (["sm_75", "sm_86", "sm_90a"], [(8, 9), (9, 0)], 2),
        (["sm_75", "sm_86", "compute_90"], [(6, 1)], 0),
        (["sm_75", "sm_90"], [(12, 0)], 0),
        (["sm_75", "compute_90"], [(12, 0), (6, 1)], 1),
        (["sm_100", "sm_120"], [(12, 1)], 1),
        (["gfx90a"], [(9, 0)], 1),
    ],
)
def test_only_cards_that_torch_was_built_for_count(monkeypatch, built_for, cards, usable):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", cards.__len__)
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
    assert (usable_gpus(), pick_device(None).type) == (usable, "cuda" if usable else "cpu")


def training_of(folder, max_rows=16, half_dtype=None):
    """Four steps of 16 rows, on a device whose memory runs out in the backward pass of more rows."""
    tokenizer = Tokenizer.load(folder)
    network = SequenceClassifier.untrained(
        folder, ["a", "b"], 0, tokenizer, torch.device("cpu"), bool(half_dtype)
    )
    network.half_dtype = half_dtype or network.half_dtype
    for module in network.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0

    def run_out(gradient):
        if len(gradient) > max_rows:
            raise torch.OutOfMemoryError

    network.model.base_model.embeddings.register_forward_hook(
        lambda module, inputs, output: output.register_hook(run_out) and None
    )
    texts = RowEncoder(tokenizer, 32).texts([row["text"] for row in topic_rows(64)], None)
    training = TrainingLoop(network, TrainSettings(epochs=1, batch_size=16, learning_rate=1e-3), 64)
    return training, training.run(lambda: [Examples(texts, np.arange(64) % 2)])


def test_training_goes_on_in_smaller_slices_when_memory_runs_out(tiny_model):
    (roomy, steps), (tight, tight_steps) = (training_of(tiny_model(), rows) for rows in (16, 3))
    assert list(steps) == list(tight_steps) == [1, 2, 3, 4]
    assert tight.losses[0] == pytest.approx(roomy.losses[0], rel=1e-4)
    torch.testing.assert_close(*(own.network.model.classifier.weight for own in (tight, roomy)))
    with pytest.raises(LengthwiseError, match="ran out of memory"):
        next(training_of(tiny_model(), max_rows=0)[1])


def test_a_run_begun_in_bfloat16_continues_in_float16(tiny_model):
    begun, steps = training_of(tiny_model(), half_dtype=torch.bfloat16)
    next(steps)
    begun.save(Path("state.pt"))
    continued, steps = training_of(tiny_model(), half_dtype=torch.float16)
    with Path("state.pt").open("rb") as file:
        continued.restore(file)
    assert list(steps) == [2, 3, 4] and continued.scaler.is_enabled()


def test_a_lock_is_released_where_an_open_file_cant_be_removed(tmp_path, monkeypatch):
    def refuse(path, missing_ok=False):
        raise PermissionError(13, "The file is being used by another process")

    with locked(tmp_path / "out"):
        monkeypatch.setattr(Path, "unlink", refuse)
    monkeypatch.undo()
    with locked(tmp_path / "out"):
        pass
    assert not list(tmp_path.iterdir())


def test_ray_finds_its_bootstrap_file_by_windows_rules_too(tmp_path):
    with _home_with_bootstrap_file(tmp_path):
        assert Path(ntpath.expanduser("~/ray_bootstrap_config.yaml")).is_file()
