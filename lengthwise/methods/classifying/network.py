"""A transformers classifier on its device."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from lengthwise.core.errors import UsageError
from lengthwise.methods.classifying.calibration import Calibration, TrainingObjective
from lengthwise.methods.classifying.metrics import scores_of, tally_answers
from lengthwise.methods.last_layer import trim_last_layer
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.learning.learner import Learner
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints

_AUTO_CLASS = "AutoModelForSequenceClassification"


class Network(Learner):
    def __init__(self, model: Any, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> None:
        super().__init__(model, tokenizer, device, half)
        self.class_weights: Tensor | None = None
        trim_last_layer(model)
        if model.config.pad_token_id is None:
            model.config.pad_token_id = tokenizer.pad_id

    @classmethod
    def untrained(
        cls,
        name: str,
        labels: list[str],
        seed: int,
        tokenizer: Tokenizer,
        device: torch.device,
        half: bool | None,
        goal: TrainingObjective | None = None,
    ) -> Self:
        """A pretrained encoder under a new head, which the seed decides."""
        torch.manual_seed(seed)
        model = from_pretrained(
            _AUTO_CLASS,
            name,
            id2label=dict(enumerate(labels)),
            label2id={label: number for number, label in enumerate(labels)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        )
        network = cls(model, tokenizer, device, half)
        if goal is not None and goal.weighted:
            network.class_weights = torch.tensor(goal.class_weights, dtype=torch.float32, device=device)
        return network

    @classmethod
    def trained(cls, name: str, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> Self:
        model, loading = from_pretrained(_AUTO_CLASS, name, dtype=torch.float32, output_loading_info=True)
        if loading["missing_keys"]:
            raise UsageError(f"{name!r} has no trained classifier on top. Make one with `lengthwise train`.")
        return cls(model, tokenizer, device, half)

    def inputs(self, sequences: Sequences, rows: Ints) -> dict[str, Tensor]:
        """Padded to the longest of these rows, and no further."""
        ids, types, mask, _ = sequences.padded(rows, self.model.config.pad_token_id)
        arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        if self.tokenizer.uses_types:
            arrays["token_type_ids"] = types
        if getattr(self.model.config, "summary_type", None) == "last":  # XLNet's head reads the last column
            padding_first = np.argsort(mask, axis=1, kind="stable")
            arrays = {name: np.take_along_axis(array, padding_first, 1) for name, array in arrays.items()}
        return {
            name: torch.from_numpy(array).to(self.device, non_blocking=True) for name, array in arrays.items()
        }

    def targets(self, window: Examples, rows: Ints) -> int:
        return len(rows)

    def summed_loss(self, module: torch.nn.Module, window: Examples, rows: Ints) -> Tensor:
        classes = torch.from_numpy(window.classes[rows].astype(np.int64)).to(self.device)
        with self.precision():
            logits = module(**self.inputs(window.sequences, rows)).logits
        if window.weights is None and self.class_weights is None:
            return cross_entropy(logits.float(), classes, reduction="sum")
        losses = cross_entropy(logits.float(), classes, self.class_weights, reduction="none")
        return losses.sum() if window.weights is None else losses @ losses.new_tensor(window.weights[rows])

    def tally(self, examples: Examples) -> NDArray[np.float64]:
        return tally_answers(self.probabilities(examples.sequences), examples.classes)

    def scores(self, tally: NDArray[np.float64]) -> dict[str, Any]:
        return scores_of(tally, list(self.model.config.id2label.values()))

    @property
    def independent_labels(self) -> bool:
        return self.model.config.problem_type == "multi_label_classification"

    def probabilities(self, sequences: Sequences) -> NDArray[np.float32]:
        logits = torch.from_numpy(self.logits(sequences))
        return (logits.sigmoid() if self.independent_labels else logits.softmax(-1)).numpy()

    @torch.no_grad()
    def logits(self, sequences: Sequences) -> NDArray[np.float32]:
        """A row for each sequence, in their order."""
        self.model.eval()

        def work(rows: Ints) -> NDArray[np.float32]:
            return self.model(**self.inputs(sequences, rows)).logits.float().cpu().numpy()

        found = np.empty((len(sequences.lengths), self.model.config.num_labels), np.float32)
        with self.precision():
            for rows, batch in self.budget.run(sequences.lengths, work):
                found[rows] = batch
        return found

    @torch.no_grad()
    def absorb(self, calibration: Calibration) -> Calibration:
        """Into the last layer's weights, so that whatever loads the model gets calibrated logits.

        A decoder's last layer has no bias, and takes the temperature alone. Gives what was taken.
        """
        layers = [module for module in self.model.modules() if isinstance(module, torch.nn.Linear)]
        head = next(layer for layer in reversed(layers) if layer.out_features == len(calibration.offsets))
        head.weight *= calibration.scales[0]
        if head.bias is None:
            return Calibration(calibration.scales, [0.0] * head.out_features)
        head.bias.mul_(calibration.scales[0]).add_(head.bias.new_tensor(calibration.offsets))
        return calibration
