"""Writing a transformer classifier as an ONNX graph with int8 weights."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node, make_opsetid
from torch import Tensor

from lengthwise.core.errors import LengthwiseError, UsageError, first_line
from lengthwise.core.scratch import explaining_full_disk, scratch_folder
from lengthwise.methods.classifying.exported import ExportedNetwork
from lengthwise.methods.classifying.network import Network
from lengthwise.methods.model_files import quietly
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.tokens import bounds_of

_RUNTIME_OPS = "com.microsoft"  # ONNX Runtime's own
_FEWEST_WORDS = 1025  # a smaller table, such as that of positions, stays in float32
_WEIGHT_STEPS = 64  # a processor without VNNI adds two products in 16 bits, which more would overflow
_MOST_INLINE_BYTES = 2**31 - 2**26  # an ONNX file holds 2 GiB, its graph included
_MOST_CHECKED_TOKENS = (
    8192  # the graph's attention takes 3 GB for a base model here, and grows with the square
)
_CONSTANTS = {"int8.step": np.float32(1 / 127), "int8.zero": np.uint8(128), "int8.tiny": np.float32(1e-12)}


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor | None = None) -> Tensor:
        ids = ids.masked_fill(mask == 0, self.model.config.pad_token_id)
        more = {} if types is None else {"token_type_ids": types}
        return self.model(input_ids=ids, attention_mask=mask, **more).logits


def write_graph(network: Network, path: Path) -> None:
    """Write the graph to `path`. Weights too large for one ONNX file go into a second file beside it."""
    with scratch_folder() as folder:
        try:
            with explaining_full_disk():
                expected = _answers_at_many_lengths(network)
                _trace(network, traced := folder / path.name)
                _check_trace(network, traced, expected)
        except LengthwiseError:
            raise
        except Exception as error:
            raise UsageError(
                f"A {network.model.config.model_type} model can't be exported: {first_line(error)}. "
                "Use its folder as it is, with --half for speed."
            ) from error
        graph = onnx.load(traced)
    _quantise(graph)
    _save(graph, path)


def _save(model: onnx.ModelProto, path: Path) -> None:
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) <= _MOST_INLINE_BYTES:
        onnx.save(model, path)
        return
    weights = path.with_name(f"{path.name}.data")
    onnx.save(model, path, save_as_external_data=True, location=weights.name)
    shutil.copymode(path, weights)  # onnx lets only the owner read it


def _answers_at_many_lengths(network: Network) -> list[tuple[Sequences, np.ndarray]]:
    """The longest come first, since BigBird changes its attention for good once it has read a short text."""
    longest = min(network.tokenizer.limit, _MOST_CHECKED_TOKENS)
    batches = [_random_rows(network, lengths) for lengths in ([longest], [longest // 2 + 1], [3, 5, 8, 100])]
    return [(rows, network.logits(rows)) for rows in batches]


def _random_rows(network: Network, lengths: list[int]) -> Sequences:
    tokenizer = network.tokenizer
    bounds = bounds_of(np.minimum(lengths, tokenizer.limit))
    words = np.setdiff1d(np.arange(tokenizer.size), [*tokenizer.special_ids, tokenizer.pad_id])
    return Sequences(
        bounds, np.random.default_rng(0).choice(words, bounds[-1]), np.zeros(bounds[-1], np.int8)
    )


def _trace(network: Network, path: Path) -> None:
    inputs = network.inputs(_random_rows(network, [11, 7]), np.arange(2))
    axes = {name: {0: "rows", 1: "tokens"} for name in inputs} | {"logits": {0: "rows"}}
    with warnings.catch_warnings(action="ignore"), quietly(), torch.no_grad():
        # The tracing exporter takes a tenth of the time of the newer one, and `_check_trace` covers its risk.
        torch.onnx.export(
            _Logits(network.model).eval(),
            tuple(inputs.values()),
            str(path),  # given a Path, torch writes no model of over 2 GiB
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def _check_trace(network: Network, path: Path, expected: list[tuple[Sequences, np.ndarray]]) -> None:
    """Tracing can freeze a choice that hung on the example's shape."""
    traced = ExportedNetwork(path, network.tokenizer.limit)
    for rows, logits in expected:
        if not np.allclose(traced.logits(rows), logits, atol=0.01):
            raise ValueError(f"its graph gives other answers for texts of {rows.lengths.max():,} tokens")


def _quantise(model: onnx.ModelProto) -> None:
    """It changes the graph in place, since protobuf can't copy one of over 2 GiB."""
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
            and matrices[name].dims[0] >= _FEWEST_WORDS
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
    """Each column, or each row, has its step. The largest value in it becomes `most` steps."""
    values = numpy_helper.to_array(matrix)
    steps = np.maximum(np.abs(values).max(axis=axis, keepdims=True), 1e-12) / np.float32(most)
    return {name: np.rint(values / steps).astype(np.int8), f"{name}.steps": steps if axis else steps[0]}


def _product(node: NodeProto, weights: str) -> list[NodeProto]:
    """Each token is scaled by its own peak.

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
    ids, result = node.input[1], node.output[0]
    rounded, values, steps = (f"{result}.{name}" for name in ("entries", "values", "steps"))
    return [
        make_node("Gather", [table, ids], [rounded]),
        make_node("Cast", [rounded], [values], to=TensorProto.FLOAT),
        make_node("Gather", [f"{table}.steps", ids], [steps]),
        make_node("Mul", [values, steps], [result]),
    ]
