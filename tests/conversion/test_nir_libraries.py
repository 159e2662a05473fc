"""NIR both ways against four libraries, whose spikes tests/data/nir/remake.py saved."""

from pathlib import Path

import numpy as np
import pytest
from brian2 import ms

import evolbrian as eb
from evolbrian.errors import ModelError, SettingError

nir = pytest.importorskip("nir")
FOLDER = Path(__file__).parents[1] / "data" / "nir"
EXPECTED = np.load(FOLDER / "expected.npz")
#: What each export leaves open, and so must be told.
OPEN = {
    "from-norse-box": {"dt": 1 * ms},
    "from-norse-lif": {"dt": 1 * ms},
    "from-norse-iaf": {"library": "norse"},
    "from-spikingjelly-lif": {"dt": 1 * ms},
    **{path.stem: {"reset": path.stem.split("-")[-1]} for path in FOLDER.glob("from-snntorch-*")},
}


def names(direction):
    return sorted(path.stem for path in FOLDER.glob(f"{direction}-*.nir"))


def graph_of(name):
    return nir.read(FOLDER / f"{name}.nir", type_check=False)


def assert_same_spikes(network, name, neuron=None, backend="numpy", **options):
    x, y = EXPECTED[f"{name} x"], EXPECTED[f"{name} y"]
    data = eb.EventDataset.from_raster(
        x, [0] * len(x), network.output.neuron.dt if neuron is None else ms
    )
    result = eb.classify(network, data, neuron, backend=backend, **options)
    assert y.sum() > 5
    np.testing.assert_array_equal(result.output_counts, y.sum(axis=1))
    np.testing.assert_allclose(result.data["spikes"][:, -1], y.sum(axis=2).mean(axis=0))


@pytest.mark.parametrize("name", names("from"))
def test_an_export_gives_its_librarys_spikes_or_asks(name):
    for setting in OPEN.get(name, ()):
        with pytest.raises(SettingError, match=setting):
            eb.load_network(graph_of(name))
    assert_same_spikes(eb.load_network(graph_of(name), **OPEN.get(name, {})), name)


def test_a_run_may_change_the_reset():
    network = eb.load_network(graph_of("from-snntorch-leaky-subtract"), reset="value", dt=2 * ms)
    assert_same_spikes(network, "from-snntorch-leaky-subtract", reset="subtract")


def test_several_spikes_a_step_in_compiled_code_and_in_a_saved_network(tmp_path):
    eb.load_network(FOLDER / "from-sinabs-iaf.nir").save(tmp_path / "saved.npz")
    assert EXPECTED["from-sinabs-iaf y"].max() > 1
    network = eb.load_network(tmp_path / "saved.npz")
    assert_same_spikes(network, "from-sinabs-iaf", backend="cpp")
    assert_same_spikes(eb.load_network(eb.to_nir(network)), "from-sinabs-iaf")
    with pytest.raises(ModelError, match="one spike a step"):
        eb.build(network)


@pytest.mark.parametrize("name", names("to"))
def test_a_library_runs_our_export_as_we_run_the_network(name):
    _, library, kind = name.split("-")
    network = eb.load_network(FOLDER / "network.npz")
    neuron = (
        eb.LIF(tau=7 * ms, v_thr=0.43)
        if kind == "lif"
        else eb.IF(reset="subtract" if library == "sinabs" else "value")
    )
    graph = eb.to_nir(network, neuron=neuron, library=library)
    for key, node in graph_of(name).nodes.items():  # what the library was given
        for field in vars(node).keys() - {"input_type", "output_type", "metadata"}:
            np.testing.assert_allclose(getattr(graph.nodes[key], field), getattr(node, field))
    assert_same_spikes(network, name, neuron, rate=1 / ms)
    assert_same_spikes(eb.load_network(graph), name)
