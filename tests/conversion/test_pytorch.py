"""These run where PyTorch is installed."""

from argparse import Namespace

import numpy as np
import pytest

from evolbrian import classify, load_dataset, load_network
from evolbrian.errors import DataError, ModelError

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Conv2d(1, 4, 3, padding=1)
        self.second = nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False)
        self.norm = nn.BatchNorm2d(4)
        self.last = nn.Linear(4 * 3 * 3, 3)
        for statistic in (self.norm.running_mean, self.norm.weight.data, self.norm.bias.data):
            statistic.normal_()

    def forward(self, x):
        x = functional.relu(functional.max_pool2d(self.first(x), 2))
        x = functional.avg_pool2d(torch.relu(x + self.norm(self.second(x))), 2, ceil_mode=True)
        x = functional.dropout(x.view(x.size(0), -1), training=self.training)
        return functional.log_softmax(self.last(x), dim=1)


def assert_same(network, module):
    x = torch.rand(3, 1, 10, 10)
    expected = module.eval()(x).detach().numpy()
    np.testing.assert_allclose(network.forward(x.numpy()), expected, atol=1e-5)


def test_a_module_is_read_for_evaluation_and_left_in_training():
    module = Residual()
    statistics = module.norm.running_mean.clone()
    network = load_network(module, input_shape=(1, 10, 10))
    assert module.training
    assert torch.equal(module.norm.running_mean, statistics)
    assert_same(network, module)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters(tmp_path, dynamo):
    pytest.importorskip("onnxscript")
    module, path = Residual().eval(), tmp_path / "module.onnx"
    torch.onnx.export(module, (torch.rand(2, 1, 10, 10),), path, dynamo=dynamo, verbose=False)
    assert_same(load_network(path), module)


def test_classify_takes_the_input_shape_from_the_data():
    module, x = Residual().eval(), torch.rand(6, 10, 10)
    labels = module(x[:, None]).argmax(1).numpy()
    assert classify(module, (x.numpy(), labels), backend="numpy").ann_accuracy == 100
    with pytest.raises(ModelError, match="input_shape"):
        load_network(module)


def test_a_state_dict_with_an_architecture():
    module = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(3, 2, 1)),
        *(nn.Flatten(), nn.Linear(36, 5)),
    )
    module(torch.rand(8, 1, 10, 10))
    assert_same(load_network(module.state_dict(), "10x10-4c3s2p1-bn-relu-3ss2p1-5o"), module)


def test_a_module_that_mixes_items_is_refused():
    class Centred(nn.Linear):
        def forward(self, x):
            return super().forward(x) * len(x)

    with pytest.raises(ModelError, match="differs"):
        load_network(Centred(3, 2))


def test_an_unsupported_activation_is_named():
    with pytest.raises(ModelError, match="Tanh"):
        load_network(nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2)))


def test_data_sets_loaders_and_an_example_shape_are_taken():
    x, y = torch.rand(300, 1, 4, 4), torch.arange(300) % 3
    items = torch.utils.data.TensorDataset(x, y)
    for source in (items, torch.utils.data.DataLoader(items, 7), (x.clone().requires_grad_(), y)):
        data = load_dataset(source)
        assert np.array_equal(data.x, x) and np.array_equal(data.y, y)
    with pytest.raises(DataError, match="must give"):
        load_dataset(torch.utils.data.TensorDataset(x))
    network = load_network(torch.nn.Conv2d(1, 2, 3), input_shape=x[:1].shape)
    assert network.input_shape == (1, 4, 4)


def chain():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(2 * 4 * 4, 3))


@pytest.mark.parametrize(
    "packed",
    [
        lambda state: state,
        lambda state: {f"module.{key}": value for key, value in state.items()},
        lambda state: {"epoch": 3, "net": state, "best": np.float64(0.9), "args": Namespace(lr=1)},
    ],
)
@pytest.mark.parametrize("is_zip", [True, False])
def test_state_dicts_and_checkpoints(tmp_path, packed, is_zip):
    x, path = torch.rand(2, 1, 6, 6), tmp_path / "model.pth"
    torch.save(packed(chain().state_dict()), path, _use_new_zipfile_serialization=is_zip)
    blank = chain().apply(lambda part: getattr(part, "reset_parameters", int)())
    for network in (
        load_network(path, "6x6-2c3-3o"),
        load_network(path, blank, input_shape=(1, 6, 6)),
    ):
        np.testing.assert_allclose(network.forward(x.numpy()), chain()(x).detach(), atol=1e-6)


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for content in (chain(), Payload()):
        torch.save(content, tmp_path / "model.pt")
        with pytest.raises(DataError, match="holds a whole object"):
            load_network(tmp_path / "model.pt", "6x6-2c3-3o")
    assert not (tmp_path / "ran").exists()


def test_of_two_state_dicts_one_is_chosen(tmp_path):
    states = {"model": {"weight": torch.eye(2)}, "ema": {"weight": 2 * torch.eye(2)}}
    torch.save(states, path := tmp_path / "run.ckpt")
    with pytest.raises(ModelError, match="Choose one with `output`"):
        load_network(path)
    assert load_network(path, output="ema").forward(np.ones((1, 2))).tolist() == [[2, 2]]
