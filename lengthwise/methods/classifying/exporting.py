"""Writing a transformer classifier as an ONNX graph with int8 weights."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node, make_opsetid
from torch import Tensor

from lengthwise.core.errors import UsageError, first_line
from lengthwise.methods.classifying.exported import ExportedNetwork
from lengthwise.methods.classifying.network import Network
from lengthwise.methods.model_files import quietly
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.tokens import bounds_of

_RUNTIME_OPS = "com.microsoft"  # ONNX Runtime's own
_FEWEST_WORDS = 1025  # a smaller table, such as that of positions, stays in float32
_WEIGHT_STEPS = 64  # a processor without VNNI adds two products in 16 bits, which more would overflow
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
    with tempfile.TemporaryDirectory(prefix="lengthwise-export-") as folder:
        try:
            _trace(network, traced := Path(folder, path.name))
            _check_trace(network, traced)
        except Exception as error:
            raise UsageError(
                f"A {network.model.config.model_type} model can't be exported: {first_line(error)}. "
                "Use its folder as it is, with --half for speed."
            ) from error
        graph = onnx.load(traced)
    _quantise(graph)
    onnx.save(graph, path)


def _random_rows(network: Network, lengths: list[int]) -> Sequences:
    tokenizer, bounds = network.tokenizer, bounds_of(np.minimum(lengths, network.tokenizer.limit))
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
            path,
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def _check_trace(network: Network, path: Path) -> None:
    """Tracing can freeze a choice that hung on the example's shape."""
    rows = _random_rows(network, [3, 5, 8, 200])
    traced = ExportedNetwork(path, network.tokenizer.limit, False)
    if not np.allclose(traced.logits(rows), network.logits(rows), atol=0.01):
        raise ValueError("its graph gives other answers")


def _quantise(model: onnx.ModelProto) -> None:
    graph = model.graph
    matrices = {
        own.name: own
        for own in graph.initializer
        if len(own.dims) == 2 and own.data_type == TensorProto.FLOAT
    }
    nodes, added = [], dict[str, Any](_CONSTANTS)
    for node in graph.node:
        if node.op_type == "MatMul" and (name := node.input[1]) in matrices:
            added |= _in_steps(matrices[name], f"{name}.columns", 0, _WEIGHT_STEPS)
            nodes += _product(node, f"{name}.columns")
        elif (
            node.op_type == "Gather"
            and (name := node.input[0]) in matrices
            and matrices[name].dims[0] >= _FEWEST_WORDS
        ):
            added |= _in_steps(matrices[name], f"{name}.rows", 1, 127)
            nodes += _lookup(node, f"{name}.rows")
        else:
            nodes.append(node)
    nodes = list({node.output[0]: node for node in nodes}.values())  # queries, keys and values share an input
    read = {name for node in nodes for name in node.input}
    tensors = [
        *graph.initializer,
        *(numpy_helper.from_array(np.asarray(added[name]), name) for name in added),
    ]
    model.graph.CopyFrom(
        onnx.helper.make_graph(
            nodes, graph.name, graph.input, graph.output, [own for own in tensors if own.name in read]
        )
    )
    model.opset_import.append(make_opsetid(_RUNTIME_OPS, 1))


def _in_steps(matrix: TensorProto, name: str, axis: int, most: int) -> dict[str, np.ndarray]:
    """Each column, or each row, has a step of its own."""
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
