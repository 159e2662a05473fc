"""Random graphs must compute what onnxruntime computes."""

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

pytest.importorskip("onnxruntime")
import onnx
from conversion.graphs import Graph, run

from evolbrian import load_network, normalise


def pair(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def conv(draw, graph, shape):
    size = tuple(draw(st.integers(1, min(3, side))) for side in shape[1:])
    groups = draw(st.sampled_from([g for g in (1, 2, 3) if shape[0] % g == 0]))
    options = {"group": groups, "strides": draw(pair(1, 2))}
    mode = draw(st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if mode == "NOTSET":
        options["pads"] = draw(pair(0, 2)) + draw(pair(0, 2))
        options["dilations"] = draw(pair(1, 2 if min(shape[1:]) >= 5 else 1))
    graph.conv(groups * draw(st.integers(1, 3)), shape[0], size, auto_pad=mode, **options)


def pool(draw, graph, shape):
    size = tuple(draw(st.integers(1, min(3, side))) for side in shape[1:])
    kind = draw(st.sampled_from(["MaxPool", "AveragePool"]))
    options = {"strides": [draw(st.integers(1, side)) for side in size]}
    if draw(st.booleans()):
        options["pads"] = [draw(st.integers(0, (side - 1) // 2)) for side in size * 2]
        if graph.opset >= 19 or (graph.opset >= 10 and kind == "MaxPool"):
            options["ceil_mode"] = draw(st.integers(0, 1))
    else:
        options["auto_pad"] = draw(st.sampled_from(["VALID", "SAME_UPPER", "SAME_LOWER"]))
    if kind == "AveragePool":
        options["count_include_pad"] = draw(st.integers(0, 1))
    graph.add(kind, kernel_shape=size, **options)


def global_pool(draw, graph, shape):
    graph.add(draw(st.sampled_from(["GlobalAveragePool", "GlobalMaxPool"])))


def pad(draw, graph, shape):
    pads = [0, 0, *draw(pair(0, 2)), 0, 0, *draw(pair(0, 2))]
    value = draw(st.sampled_from([0.0, 0.0, -0.5]))
    if graph.opset < 11:
        graph.add("Pad", pads=pads, value=value)
    else:
        graph.add("Pad", pads, value)


def branch(draw, graph, shape):
    skip = graph.top
    if len(shape) == 3:
        graph.conv(shape[0], shape[0], pads=[1] * 4)
    else:
        graph.dense(shape[0], shape[0])
    if draw(st.booleans()):
        graph.add("Relu")
    graph.add("Concat", skip, axis=1) if draw(st.integers(0, 3)) == 3 else graph.add("Add", skip)


def relu(draw, graph, shape):
    graph.add(draw(st.sampled_from(["Relu"] * 5 + ["LeakyRelu"])))


def batch_norm(draw, graph, shape):
    graph.batch_norm(shape[0], positive=draw(st.booleans()))


def arithmetic(draw, graph, shape):
    extent = draw(st.sampled_from([(), (shape[0], *[1] * (len(shape) - 1)), shape]))
    values = graph.random.uniform(0.5, 2, extent) * draw(st.sampled_from([1, -1]))
    graph.add(draw(st.sampled_from(["Add", "Sub", "Mul", "Div"])), values)


def nothing(draw, graph, shape):
    kind = draw(st.sampled_from(["Identity", "Dropout", "Cast"]))
    graph.add(kind, **({"to": 1} if kind == "Cast" else {}))


def dense(draw, graph, shape):
    outputs = draw(st.integers(2, 5))
    weights, bias = graph.weights(outputs, shape[0]), graph.weights(outputs)
    if draw(st.booleans()):
        graph.add("MatMul", weights.T).add("Add", bias)
    else:
        flipped = draw(st.integers(0, 1))
        graph.add(
            "Gemm", weights if flipped else weights.T, bias, alpha=0.5, beta=2.0, transB=flipped
        )


def flatten(draw, graph, shape):
    if draw(st.booleans()):
        graph.add("Transpose", perm=[0, *draw(st.permutations([1, 2, 3]))])
    way = draw(st.sampled_from(["Flatten", "free", "kept", "computed"]))
    if way == "Flatten":
        graph.add("Flatten")
    elif way == "computed":
        items = graph.node("Gather", graph.node("Shape", graph.top), [0])
        graph.add("Reshape", graph.node("Concat", items, [-1], axis=0))
    else:
        graph.add("Reshape", [-1, np.prod(shape)] if way == "free" else [0, -1])


ANYWHERE = [relu, relu, relu, batch_norm, batch_norm, branch, arithmetic, nothing]


@st.composite
def graphs(draw):
    shape = (draw(st.integers(1, 3)), *draw(pair(4, 9)))
    is_last = draw(st.booleans())
    graph = Graph(
        (*shape[1:], shape[0]) if is_last else shape,
        opset=draw(st.sampled_from([7, 9, 11, 13, 17, 19, 21])),
        batch=draw(st.sampled_from([1, 3, "free"])),
        seed=draw(st.integers(0, 1000)),
    )
    graph.add("Transpose", perm=[0, 3, 1, 2]) if is_last else graph.add("Identity")
    on_maps = st.sampled_from([conv, conv, conv, pool, pool, pool, pad, global_pool, *ANYWHERE])
    on_vectors = st.sampled_from([dense, dense, *ANYWHERE])
    steps = [*draw(st.lists(on_maps, min_size=2, max_size=7)), flatten]
    for step in steps + draw(st.lists(on_vectors, max_size=4)):
        step(draw, graph, graph.shape)
    last = draw(st.sampled_from([None, None, "Softmax", "LogSoftmax", "Sigmoid"]))
    graph.add(last or "Identity")
    note(onnx.printer.to_text(onnx.GraphProto(node=graph.nodes)))
    return graph


@settings(max_examples=150)
@given(graph=graphs(), is_standardised=st.booleans())
def test_a_random_graph_matches_onnxruntime(tmp_path_factory, graph, is_standardised):
    path, x = graph.save(tmp_path_factory.getbasetemp()), graph.items(3)
    mean, std = (0.3, 0.7) if is_standardised else (0, 1)
    found = load_network(path, mean=mean, std=std).forward(x)
    np.testing.assert_allclose(found, run(path, (x - mean) / std), rtol=1e-5, atol=1e-4)


@settings(max_examples=60)
@given(graph=graphs(), method=st.sampled_from(["model", "max", "percentile", "channel"]))
def test_normalising_keeps_the_differences_between_classes(tmp_path_factory, graph, method):
    network, x = load_network(graph.save(tmp_path_factory.getbasetemp())), graph.items(6)
    before, after = (
        item.logits(x.astype(float)) for item in (network, normalise(network, x, method))
    )
    before, after = before - before[:, :1], after - after[:, :1]
    factor = abs(before).max() / (abs(after).max() or 1)
    np.testing.assert_allclose(after * factor, before, atol=1e-3 * max(abs(before).max(), 1))
