"""Build ONNX graphs node by node, and run them with onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)


class Graph:
    """`top` is the newest tensor, which each new node reads first."""

    def __init__(self, shape, opset=13, batch=1, seed=0):
        self.input_shape, self.opset, self.batch = tuple(shape), opset, batch
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.top = [], [], "x"

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == float else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind, *inputs, **attributes):
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def add(self, kind, *inputs, **attributes):
        self.top = self.node(kind, self.top, *inputs, **attributes)
        return self

    def weights(self, *shape):
        return self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, outputs, inputs, size=(3, 3), **attributes):
        weights = self.weights(outputs, inputs // attributes.get("group", 1), *size)
        return self.add("Conv", weights, self.weights(outputs) / 4, **attributes)

    def dense(self, outputs, inputs):
        return self.add("Gemm", self.weights(outputs, inputs), self.weights(outputs), transB=1)

    def batch_norm(self, channels, positive=False):
        gain, shift, mean = self.random.normal(size=(3, channels))
        variance = self.random.uniform(0.5, 2, channels)
        gain = abs(gain) if positive else gain
        return self.add("BatchNormalization", gain, shift / 2, mean / 2, variance, epsilon=0.01)

    def model(self):
        ends = [("x", (self.batch, *self.input_shape)), (self.top, None)]
        first, last = (helper.make_tensor_value_info(name, 1, shape) for name, shape in ends)
        nodes = [self.nodes[index] for index in self.random.permutation(len(self.nodes))]
        graph = helper.make_graph(nodes, "test", [first], [last], self.constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8
        )

    def save(self, folder, **options):
        onnx.save(self.model(), folder / "model.onnx", **options)
        return folder / "model.onnx"

    def items(self, count=None):
        count = count or (self.batch if isinstance(self.batch, int) else 2)
        return self.random.normal(size=(count, *self.input_shape)).astype(np.float32)

    @property
    def shape(self):
        """Of one item of `top`."""
        return run(self.model().SerializeToString(), self.items()).shape[1:]


def run(model, x):
    """onnxruntime's output, in batches of the size that the model was exported with."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    (source,) = session.get_inputs()
    size = source.shape[0] if isinstance(source.shape[0], int) else len(x)
    batches = np.asarray(x, np.float32).reshape(-1, size, *source.shape[1:])
    return np.concatenate([session.run(None, {source.name: batch})[0] for batch in batches])
