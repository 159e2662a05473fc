import numpy as np
import pytest
from brian2 import mV

import evolbrian as eb
from evolbrian.model.model_text import model_text
from evolbrian.neurons.catalogue import BUILT_IN, OTHERS, find_neuron

ODD = eb.Neuron(
    "dv/dt = (E_L - v)/tau : volt",
    parameters={"E_L": [-70.123456789012, -60] * mV, "tau": "0.25*second"},
    bounds={"v": (None, "0*mV")},
    name='"""\n[x] \\ \u00e9',
)


@pytest.mark.parametrize("model", [*BUILT_IN, *OTHERS, ODD], ids=lambda model: repr(model)[:20])
def test_a_written_model_reads_back(model, tmp_path):
    neuron = find_neuron(model)
    (tmp_path / "model.toml").write_text(model_text(neuron), encoding="utf-8")
    written, read = neuron.arguments(), eb.Neuron.from_file(tmp_path / "model.toml").arguments()
    assert written.pop("written_units").items() <= read.pop("written_units").items()
    for table in ("parameters", "initial"):
        ours, theirs = written.pop(table), read.pop(table)
        assert ours.keys() == theirs.keys()
        for name, value in ours.items():
            if isinstance(value, str):
                assert theirs[name] == value
            else:
                assert theirs[name].dim == value.dim
                assert np.allclose(np.asarray(theirs[name]), np.asarray(value), 1e-14, 0)
    assert read == written
