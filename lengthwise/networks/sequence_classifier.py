"""A transformers classifier on its device."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from lengthwise.core.arrays import Ints
from lengthwise.core.errors import UsageError
from lengthwise.networks.inference import Inference, attention_mask, to_device
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.last_layer import trim_last_layer
from lengthwise.networks.model_files import from_pretrained
from lengthwise.networks.onnx_tracing import Traceable
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.networks.training.learner import Learner

_AUTO_CLASS = "AutoModelForSequenceClassification"
_ONE_LABEL, _SEVERAL_LABELS = "single_label_classification", "multi_label_classification"
_NUMBER = "regression"


class SequenceClassifier(Learner):
    def __init__(self, model: Any, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> None:
        super().__init__(_adapted(model, tokenizer), tokenizer, device, half)
        self.class_weights: Tensor | None = None
        self.inference = Inference(self.model, self.budget)

    @classmethod
    def untrained(
        cls,
        name: str,
        labels: list[str],
        seed: int,
        tokenizer: Tokenizer,
        device: torch.device,
        half: bool | None,
        class_weights: np.ndarray | None = None,
        multi_label: bool = False,
        is_regression: bool = False,
    ) -> Self:
        """Load a pretrained encoder under a new head, which the seed decides.

        With `multi_label`, a label's class weight counts for the rows that have that label.
        """
        torch.default_generator.manual_seed(seed)  # the CPU's alone, where the head is made
        model = from_pretrained(
            _AUTO_CLASS,
            name,
            id2label=dict(enumerate(labels)),
            label2id={label: number for number, label in enumerate(labels)},
            problem_type=_NUMBER if is_regression else _SEVERAL_LABELS if multi_label else _ONE_LABEL,
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        )
        network = cls(model, tokenizer, device, half)
        if class_weights is not None:
            network.class_weights = torch.tensor(class_weights, dtype=torch.float32, device=device)
        return network

    @classmethod
    def trained(cls, name: str, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> Self:
        """Load a classifier for inference. A `half` of None means float16 on a GPU, and float32 on a CPU."""

        def load(dtype: torch.dtype) -> Any:
            model, loading = from_pretrained(_AUTO_CLASS, name, dtype=dtype, output_loading_info=True)
            if loading["missing_keys"]:
                raise UsageError(
                    f"{name!r} has no trained classifier on top. Make one with `lengthwise train`."
                )
            return _adapted(model, tokenizer)

        inference = Inference.load(load, device, half)
        network = cls(inference.model, tokenizer, device, half=False)  # its weights need no autocast
        network.inference = inference
        return network

    def inputs(self, sequences: Sequences, rows: Ints) -> dict[str, Tensor]:
        """Pad these rows to the longest of them, as transformers' tokenizer would."""
        return {name: to_device(array, self.device) for name, array in self._padded(sequences, rows).items()}

    def _padded(self, sequences: Sequences, rows: Ints) -> dict[str, np.ndarray]:
        ids, types, mask, _ = sequences.padded(rows, self.model.config.pad_token_id)
        arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        if self.tokenizer.uses_types:
            arrays["token_type_ids"] = types
        if getattr(self.model.config, "summary_type", None) == "last":  # XLNet's head reads the last column
            padding_first = np.argsort(mask, axis=1, kind="stable")
            arrays = {name: np.take_along_axis(array, padding_first, 1) for name, array in arrays.items()}
        return arrays

    def _forward(self, module: Any, sequences: Sequences, rows: Ints) -> Tensor:
        arrays = self._padded(sequences, rows)
        mask = attention_mask(self.model, arrays.pop("attention_mask") > 0, self.device)
        inputs = {name: to_device(array, self.device) for name, array in arrays.items()}
        return module(**inputs, attention_mask=mask).logits

    def targets(self, window: Examples, rows: Ints) -> int:
        return len(rows)

    def summed_loss(self, module: torch.nn.Module, window: Examples, rows: Ints) -> Tensor:
        is_regression = self.model.config.problem_type == _NUMBER
        classes = to_device(
            window.classes[rows].astype(np.float32 if is_regression else np.int64), self.device
        )
        with self.precision():
            logits = self._forward(module, window.sequences, rows).float()
        if is_regression:
            losses = (logits[:, 0] - classes).square() / 2
        elif self.independent_labels:
            losses = binary_cross_entropy_with_logits(
                logits, classes.float(), pos_weight=self.class_weights, reduction="none"
            ).sum(dim=1)
        else:
            losses = cross_entropy(logits, classes, self.class_weights, reduction="none")
        if window.weights is None:
            return losses.sum()
        return losses @ to_device(window.weights[rows].astype(np.float32), self.device)

    @property
    def independent_labels(self) -> bool:
        return self.model.config.problem_type == _SEVERAL_LABELS

    def logits(self, sequences: Sequences) -> NDArray[np.float32]:
        """Return a row of logits for each sequence, in order."""
        if self.model.training:
            self.model.eval()

        def work(model: Any, rows: Ints) -> Tensor:
            return self._forward(model, sequences, rows)

        with self.precision():
            return self.inference.rows(sequences.lengths, work, self.model.config.num_labels)

    @property
    def traceable(self) -> Traceable:
        tokenizer = replace(self.tokenizer, pad_id=self.model.config.pad_token_id)
        return Traceable(self.model, self.model, _logits, self.logits, tokenizer)

    @torch.no_grad()
    def absorb_calibration(self, scale: float, offsets: np.ndarray) -> bool:
        """Fold a calibration into the head's weights, so that any program that loads the model gets
        calibrated logits.

        Return whether the offsets were applied. A decoder's head has no bias, and takes only the scale.
        """
        layers = [module for module in self.model.modules() if isinstance(module, torch.nn.Linear)]
        head = next(layer for layer in reversed(layers) if layer.out_features == self.model.config.num_labels)
        head.weight *= scale
        if head.bias is None:
            return False
        head.bias.mul_(scale).add_(head.bias.new_tensor(offsets))
        return True


def _logits(model: Any, inputs: dict[str, Tensor]) -> Tensor:
    return model(**inputs).logits


def _adapted(model: Any, tokenizer: Tokenizer) -> Any:
    trim_last_layer(model)
    if model.config.pad_token_id is None:
        model.config.pad_token_id = tokenizer.pad_id
    return model
