"""Converting a float32 ONNX graph to int8, so that a row's answer depends on neither batch nor processor."""

from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node, make_opsetid

from lengthwise.networks.onnx_inference import RUNTIME_OPS

_MIN_WORDS = 1025  # a smaller table, such as that of positions, stays in float32
_STEPS = 127
_CONSTANTS = {
    "int8.step": np.float32(1 / _STEPS),
    "int8.zero": np.uint8(128),
    "int8.tiny": np.float32(1e-12),
    "int8.lowest_gelu": np.float32(0.17),  # no output of GELU is further below zero
}


def quantise(model: onnx.ModelProto) -> None:
    """Quantise the graph's weights. It works in place, since protobuf can't copy a graph of over 2 GiB."""
    graph = model.graph
    matrices = {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and tensor.data_type == TensorProto.FLOAT
    }
    after_gelu = _outputs_of_gelu(graph)
    nodes: list[NodeProto] = []
    added: dict[str, Any] = dict(_CONSTANTS)
    for node in graph.node:
        if node.op_type == "MatMul" and (name := node.input[1]) in matrices:
            values = numpy_helper.to_array(matrices[name])
            added |= _rounded(values, f"{name}.columns", column_steps(values))
            nodes += _product(node, f"{name}.columns", node.input[0] in after_gelu)
        elif (
            node.op_type == "Gather"
            and (name := node.input[0]) in matrices
            and matrices[name].dims[0] >= _MIN_WORDS
        ):
            values = numpy_helper.to_array(matrices[name])
            added |= _rounded(values, f"{name}.rows", np.abs(values).max(axis=1, keepdims=True) / _STEPS)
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
    if all(opset.domain != RUNTIME_OPS for opset in model.opset_import):
        model.opset_import.append(make_opsetid(RUNTIME_OPS, 1))


def column_steps(weights: np.ndarray) -> np.ndarray:
    """Return the finest step for each column at which no processor overflows.

    A processor without VNNI adds the products of rows 2k and 2k + 1 in 16 bits. Activations are at most 255,
    so two such weights of one sign may add up to 128 steps. Rounding can add one of those.
    """
    pairs = np.pad(weights, [(0, len(weights) % 2), (0, 0)]).reshape(-1, 2, weights.shape[1])
    return np.maximum(np.abs(pairs).max(axis=1), np.abs(pairs.sum(axis=1))).max(axis=0) / _STEPS


def _rounded(values: np.ndarray, name: str, steps: np.ndarray) -> dict[str, np.ndarray]:
    steps = np.maximum(steps, 1e-14).astype(np.float32)
    return {name: np.rint(values / steps).astype(np.int8), f"{name}.steps": steps}


def _outputs_of_gelu(graph: onnx.GraphProto) -> set[str]:
    """Find the results of x * (1 + erf(...)) * 0.5, which is how torch traces GELU."""
    makers = {output: node for node in graph.node for output in node.output}

    def follows(name: str, *kinds: str) -> bool:
        if not kinds:
            return True
        maker = makers.get(name)
        return bool(
            maker and maker.op_type == kinds[0] and any(follows(one, *kinds[1:]) for one in maker.input)
        )

    return {
        name
        for name, maker in makers.items()
        if follows(name, "Mul", "Mul", "Add", "Erf") and follows(maker.input[1], "Constant")
    }


def _product(node: NodeProto, weights: str, is_after_gelu: bool) -> list[NodeProto]:
    """Return the nodes of an int8 matrix product that scales each token by its own largest activation.

    ONNX Runtime's quantiser has one scale for a whole batch. That triples the error, since a few tokens have
    huge values, and makes a row's answer depend on its neighbours.
    """
    given, result = node.input[0], node.output[0]
    sizes, largest, peak, inverse, scaled, rounded = (
        f"{given}.{name}" for name in ("sizes", "largest", "peak", "inverse", "scaled", "rounded")
    )
    factors = [rounded, weights, "int8.step", f"{weights}.steps", "int8.zero"]
    return [
        *([] if is_after_gelu else [make_node("Abs", [given], [sizes])]),
        make_node("ReduceMax", [given if is_after_gelu else sizes], [largest], axes=[-1]),
        make_node("Max", [largest, "int8.lowest_gelu" if is_after_gelu else "int8.tiny"], [peak]),
        make_node("Reciprocal", [peak], [inverse]),
        make_node("Mul", [given, inverse], [scaled]),
        make_node("QuantizeLinear", [scaled, "int8.step", "int8.zero"], [rounded]),
        make_node("MatMulIntegerToFloat", factors, [f"{result}.scaled product"], domain=RUNTIME_OPS),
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
