"""Writing a network as an ONNX graph with int8 weights."""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node, make_opsetid
from torch import Tensor

from lengthwise.core.arrays import bounds_of
from lengthwise.core.errors import LengthwiseError, UsageError, first_line
from lengthwise.core.scratch import explaining_full_disk, scratch_folder
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import quietly
from lengthwise.networks.onnx_inference import ExportedNetwork
from lengthwise.networks.sequence_classifier import SequenceClassifier
from lengthwise.networks.tokenizer import Tokenizer

Run = Callable[[Any, dict[str, Tensor]], Tensor]  # a model and a padded batch, to a row for each sequence

_RUNTIME_OPS = "com.microsoft"  # ONNX Runtime's own
_MIN_WORDS = 1025  # a smaller table, such as that of positions, stays in float32
_WEIGHT_STEPS = 64  # a processor without VNNI adds two products in 16 bits, which more would overflow
_MAX_INLINE_BYTES = 2**31 - 2**26  # an ONNX file holds 2 GiB, its graph included
_MAX_CHECKED_TOKENS = 8192  # at which a base model's attention takes 3 GB, growing with the square
_CONSTANTS = {"int8.step": np.float32(1 / 127), "int8.zero": np.uint8(128), "int8.tiny": np.float32(1e-12)}


class _Graph(torch.nn.Module):
    def __init__(self, model: Any, run: Run, pad_id: int) -> None:
        super().__init__()
        self.model, self.run, self.pad_id = model, run, pad_id

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor | None = None) -> Tensor:
        inputs = {"input_ids": ids.masked_fill(mask == 0, self.pad_id), "attention_mask": mask}
        return self.run(self.model, inputs if types is None else inputs | {"token_type_ids": types})


def write_classifier_graph(network: SequenceClassifier, path: Path) -> None:
    config = network.model.config
    tokenizer = replace(network.tokenizer, pad_id=config.pad_token_id)
    write_graph(network.model, _logits, network.logits, tokenizer, path, config.model_type)


def _logits(model: Any, inputs: dict[str, Tensor]) -> Tensor:
    return model(**inputs).logits


def write_graph(
    model: Any,
    run: Run,
    forward: Callable[[Sequences], np.ndarray],
    tokenizer: Tokenizer,
    path: Path,
    model_type: str,
) -> None:
    """Write what `run` does with a model to `path`, if that gives the outputs of `forward`.

    Weights too large for one ONNX file go into a second file beside it.
    """
    with scratch_folder() as folder:
        try:
            with explaining_full_disk():
                expected = [(rows, forward(rows)) for rows in _rows_of_many_lengths(tokenizer)]
                _trace(_Graph(model, run, tokenizer.pad_id), tokenizer, traced := folder / path.name)
                _check_trace(ExportedNetwork(traced, tokenizer.limit), expected)
        except LengthwiseError:
            raise
        except Exception as error:
            raise UsageError(
                f"A {model_type} model can't be exported: {first_line(error)}. "
                "Use its folder as it is, with --half for speed."
            ) from error
        graph = onnx.load(traced)
    _quantise(graph)
    _save(graph, path)


def _save(model: onnx.ModelProto, path: Path) -> None:
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) <= _MAX_INLINE_BYTES:
        onnx.save(model, path)
        return
    weights = path.with_name(f"{path.name}.data")
    onnx.save(model, path, save_as_external_data=True, location=weights.name)
    shutil.copymode(path, weights)  # onnx lets only the owner read it


def _rows_of_many_lengths(tokenizer: Tokenizer) -> list[Sequences]:
    """Return random inputs of several lengths, for checking the exported graph.

    The longest come first, since BigBird permanently switches its attention type after a short text.
    """
    longest = min(tokenizer.limit, _MAX_CHECKED_TOKENS)
    return [_random_rows(tokenizer, lengths) for lengths in ([longest], [longest // 2 + 1], [3, 5, 8, 100])]


def _random_rows(tokenizer: Tokenizer, lengths: list[int]) -> Sequences:
    bounds = bounds_of(np.minimum(lengths, tokenizer.limit))
    words = np.setdiff1d(np.arange(tokenizer.size), [*tokenizer.special_ids, tokenizer.pad_id])
    return Sequences(
        bounds, np.random.default_rng(0).choice(words, bounds[-1]), np.zeros(bounds[-1], np.int8)
    )


def _trace(graph: _Graph, tokenizer: Tokenizer, path: Path) -> None:
    ids, types, mask, _ = _random_rows(tokenizer, [11, 7]).padded(np.arange(2), tokenizer.pad_id)
    inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
    if tokenizer.uses_types:
        inputs["token_type_ids"] = types
    axes = {name: {0: "rows", 1: "tokens"} for name in inputs} | {"logits": {0: "rows"}}
    with warnings.catch_warnings(action="ignore"), quietly(), torch.no_grad():
        # The tracing exporter takes a tenth of the time of the newer one, and `_check_trace` covers its risk.
        torch.onnx.export(
            graph.eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            str(path),  # given a Path, torch writes no model of over 2 GiB
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def _check_trace(traced: ExportedNetwork, expected: list[tuple[Sequences, np.ndarray]]) -> None:
    """Check the traced graph against the model, since tracing can freeze a branch that depends on the input's
    shape.
    """
    for rows, outputs in expected:
        if not np.allclose(traced.logits(rows), outputs, atol=0.01 * min(np.abs(outputs).max(), 1)):
            raise ValueError(f"its graph gives other answers for texts of {rows.lengths.max():,} tokens")


def _quantise(model: onnx.ModelProto) -> None:
    """Quantise the graph's weights to int8.

    It works in place, since protobuf can't copy a graph of over 2 GiB.
    """
    graph = model.graph
    matrices = {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and tensor.data_type == TensorProto.FLOAT
    }
    nodes: list[NodeProto] = []
    added: dict[str, Any] = dict(_CONSTANTS)
    for node in graph.node:
        if node.op_type == "MatMul" and (name := node.input[1]) in matrices:
            added |= _quantise_per_axis(matrices[name], f"{name}.columns", 0, _WEIGHT_STEPS)
            nodes += _product(node, f"{name}.columns")
        elif (
            node.op_type == "Gather"
            and (name := node.input[0]) in matrices
            and matrices[name].dims[0] >= _MIN_WORDS
        ):
            added |= _quantise_per_axis(matrices[name], f"{name}.rows", 1, 127)
            nodes += _lookup(node, f"{name}.rows")
        else:
            nodes.append(node)
    nodes = list({node.output[0]: node for node in nodes}.values())  # queries, keys and values share an input
    replaced = len(graph.node)
    graph.node.extend(nodes)
    del graph.node[:replaced]
    graph.initializer.extend(numpy_helper.from_array(np.asarray(added[name]), name) for name in added)
    read = {name for node in graph.node for name in node.input}
    for number in reversed(range(len(graph.initializer))):
        if graph.initializer[number].name not in read:
            del graph.initializer[number]
    del graph.value_info[:]
    model.opset_import.append(make_opsetid(_RUNTIME_OPS, 1))


def _quantise_per_axis(matrix: TensorProto, name: str, axis: int, most: int) -> dict[str, np.ndarray]:
    """Quantise a matrix with one scale for each column or row, which maps its largest magnitude to `most`."""
    values = numpy_helper.to_array(matrix)
    steps = np.maximum(np.abs(values).max(axis=axis, keepdims=True), 1e-12) / np.float32(most)
    return {name: np.rint(values / steps).astype(np.int8), f"{name}.steps": steps if axis else steps[0]}


def _product(node: NodeProto, weights: str) -> list[NodeProto]:
    """Return the nodes of an int8 matrix product that scales each token by its own largest activation.

    ONNX Runtime's quantiser has one scale for a whole batch. That triples the error, since a few tokens have
    huge values, and makes a row's answer depend on its neighbours.
    """
    given, result = node.input[0], node.output[0]
    sizes, largest, peak, scaled, rounded = (
        f"{given}.{name}" for name in ("sizes", "largest", "peak", "scaled", "rounded")
    )
    factors = [rounded, weights, "int8.step", f"{weights}.steps", "int8.zero"]
    return [
        make_node("Abs", [given], [sizes]),
        make_node("ReduceMax", [sizes], [largest], axes=[-1]),
        make_node("Add", [largest, "int8.tiny"], [peak]),
        make_node("Div", [given, peak], [scaled]),
        make_node("QuantizeLinear", [scaled, "int8.step", "int8.zero"], [rounded]),
        make_node("MatMulIntegerToFloat", factors, [f"{result}.scaled product"], domain=_RUNTIME_OPS),
        make_node("Mul", [f"{result}.scaled product", peak], [result]),
    ]


def _lookup(node: NodeProto, table: str) -> list[NodeProto]:
    """Return the nodes that look up and dequantise rows of an int8 embedding table."""
    ids, result = node.input[1], node.output[0]
    rounded, values, steps = (f"{result}.{name}" for name in ("entries", "values", "steps"))
    return [
        make_node("Gather", [table, ids], [rounded]),
        make_node("Cast", [rounded], [values], to=TensorProto.FLOAT),
        make_node("Gather", [f"{table}.steps", ids], [steps]),
        make_node("Mul", [values, steps], [result]),
    ]
