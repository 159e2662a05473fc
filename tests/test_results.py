"""Every kind of result has numbers with units, a plot, a file and a table."""

from pathlib import Path

import brian2
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from brian2 import Hz, Quantity, cm, ms, mV, nA, nS, second, uA, uM, volt
from brian2.units.fundamentalunits import get_or_create_dimension
from hypothesis import given
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.loading import KINDS
from evolbrian.model.quantities import parse_quantity
from evolbrian.model.unit_symbols import as_expression, si_symbol, suitable_unit

STORED = Path(__file__).parent / "data" / "format-1"
NUMPY = {"backend": "numpy", "progress": False}
SHORT = {"duration": 40 * ms, **NUMPY}
CUBIC = "dv/dt = (v - v**3/mV**2)/ms : volt\ndw/dt = (v*nS - w)/(2*ms) : amp"
FIRING = eb.Neuron("dv/dt = (I + v**2)/ms : 1", "v > 2", "v = 0.5", parameters={"I": 0})


def pacemakers():
    model = "dv/dt = I/dt : 1\nI : 1"
    cells = brian2.NeuronGroup(2, model, threshold="v > 0.99", reset="v = 0", method="euler")
    trace = brian2.StateMonitor(cells, "v", [1], name="trace")
    return brian2.Network(cells, trace, brian2.SpikeMonitor(cells, name="spikes"))


MAKERS = {
    "simulation": lambda: eb.simulate("if", 8 * ms, sweep={"I": [0.25, 0.5]}, **NUMPY),
    "silent run": lambda: eb.simulate("if", 8 * ms, repeats=2, seed=2**40, **NUMPY),
    "circuit": lambda: eb.simulate(pacemakers(), 0.8 * ms, sweep={"I": [0.25, 0.5]}, **NUMPY),
    "equilibria": lambda: eb.equilibria(CUBIC),
    "no equilibria": lambda: eb.equilibria("dkind/dt = (1 + kind**2)/ms : 1"),
    "bifurcation diagram": lambda: eb.continuation(FIRING, "I", -1, 1),
    "empty diagram": lambda: eb.continuation("dvalue/dt = (p + value**2)/ms : 1", "p", 1, 2),
    "bifurcation curves": lambda: eb.bifurcation_curves(
        "dtype/dt = (p + a*type - type**3)/ms : 1", {"p": (-1, 1), "a": (-1, 1)}
    ),
    "cycle": lambda: eb.continuation("izhikevich", "I", 5, 6).cycles_at(5.5)[0],
    "phase response": lambda: eb.phase_response(FIRING.with_parameters(I=1)),
    "interaction": lambda: eb.interaction(FIRING.with_parameters(I=1), on_pre="v += 0.01"),
    "fast-slow": lambda: eb.fast_slow("fitzhugh-nagumo", "w", parameters={"I": 0.5}),
    "phase plane": lambda: eb.phase_plane(CUBIC, resolution=12),
    "phase line": lambda: eb.phase_plane("dv/dt = -v/ms : volt", resolution=5),
    "eigenvalue traces": lambda: eb.eigenvalues_over_time(
        CUBIC, eb.simulate(CUBIC, 0.3 * ms, sweep={"v": [0, 1] * mV}, dt=0.1 * ms, **NUMPY)
    ),
    "rate curve": lambda: eb.fi_curve("if", "I", [0.25, 0.5], **SHORT),
    "envelope": lambda: eb.envelope("if", "I", [0.25, 0.5], hysteresis=False, **SHORT),
    "spike diagram": lambda: eb.interval_diagram("if", "I", [0.25, 0.5], **SHORT),
    "no intervals": lambda: eb.interval_diagram("if", "I", [0], **SHORT),
    "regime map": lambda: eb.regime_map("if", {"I": [0, 0.5], "v_thr": [1, 2]}, **SHORT),
    "set point": lambda: eb.set_point(eb.Evol(), "I", [0.5, 1], **SHORT),
    "recording": lambda: eb.voltage_clamp("morris-lecar", [0, 20] * mV, 1 * ms, dt=0.25 * ms),
    "measurement": lambda: eb.rheobase("lif", 10 * ms),
    "characterisation": lambda: eb.characterise(eb.current_clamp("lif", [-0.1, 0.2], 20 * ms)),
    "fit": lambda: eb.fit(
        "lif", eb.current_clamp("lif", [0.2, 0.3], 10 * ms), evaluations=128, to="traces", **NUMPY
    ),
}


def drawn(result):
    ax = result.plot()
    picture = [ax.get_xlabel(), ax.get_ylabel(), *(line.get_xydata() for line in ax.lines)]
    plt.close(ax.figure)
    return picture


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_comes_back_from_its_file_whole(name, tmp_path):
    result = MAKERS[name]()
    result.save(tmp_path / "result.npz")
    loaded = eb.load_result(tmp_path / "result.npz")
    assert type(loaded) is type(result) and repr(loaded) == repr(result)
    xr.testing.assert_identical(loaded.data, result.data)
    np.testing.assert_equal(drawn(loaded), drawn(result))
    table = eb.to_pandas(loaded)
    assert table.equals(eb.to_pandas(result))
    assert set(table.select_dtypes([float, complex])) <= set(table.attrs["units"])

    result.to_netcdf(tmp_path / "result.nc")
    read = xr.load_dataset(tmp_path / "result.nc")
    for key, values in result.data.items():
        if values.size and values.dtype.kind == "c":
            assert np.array_equal(read[f"{key}_real"] + 1j * read[f"{key}_imaginary"], values)
        elif values.size:
            assert read[key].equals(values)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_file_of_each_kind_opens(kind):
    result = eb.load_result(STORED / f"{kind.replace(' ', '-')}.npz")
    assert result.kind == kind and drawn(result)[0]
    assert len(eb.to_pandas(result, "runs" if kind == "classification" else None))


def test_the_tables_of_the_analyses():
    table = MAKERS["equilibria"]().to_pandas()
    assert table.v.tolist() == pytest.approx([-1e-3, 0, 1e-3], abs=1e-12)
    assert table.stable.tolist() == [True, False, True]
    assert table.attrs["units"] == {"v": "V", "w": "A"}
    field = MAKERS["phase plane"]().to_pandas("field")
    assert field.y_rate.values == pytest.approx((field.x * 1e-9 - field.y).values / 2e-3, abs=1e-20)
    leading = MAKERS["eigenvalue traces"]().data.eigenvalues.isel(mode=0, time=0)
    assert leading.sel(v=[0, 1e-3]).values == pytest.approx([1000, -500])


def test_a_simulation_is_still_a_data_set():
    result = MAKERS["simulation"]()
    assert isinstance(result, xr.Dataset)
    assert result[["firing_rate"]].to_pandas().firing_rate.to_dict() == {0.25: 250, 0.5: 500}
    points = result.plot.scatter(x="spike_count", y="firing_rate")
    assert points.get_offsets().tolist() == [[2, 250], [4, 500]]
    plt.close("all")


def test_the_pictures_of_a_simulation():
    sweep = {"I": [0.8, 1] * nA}
    result = eb.simulate("adex", 40 * ms, sweep=sweep, dt=0.1 * ms, **NUMPY)
    ax = result.plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time (ms)", "v (mV)")
    assert [line.get_label() for line in ax.lines] == ["I = 0.8 nA", "I = 1 nA"]
    assert ax.lines[1].get_ydata() == pytest.approx(result.v[1].values * 1e3)

    many = eb.simulate("if", 40 * ms, 0.25, repeats=12, **NUMPY)
    ax = many.plot()
    assert ax.lines[0].get_xydata()[10].tolist() == pytest.approx([3, 1])
    assert ax.child_axes[0].patches[0].get_data().values.mean() == pytest.approx(250)
    assert result.plot("firing_rate").lines[0].get_ydata() == pytest.approx(result.firing_rate)
    plt.close("all")


@pytest.mark.parametrize(
    "value, si, shown",
    [
        (2 * uM / second, "mM/s", "uM/s"),
        (10 * uA / cm**2, "A/m^2", "uA/cm**2"),
        (3 * nS, "S", "nS"),
        (1 / mV, "1/V", "1/mV"),
        (5 * Hz / volt, "Hz/V", "Hz/mV"),
    ],
)
def test_units_are_spelt_as_people_write_them(value, si, shown):
    assert (si_symbol(value.dim), suitable_unit(value.dim, float(value))) == (si, shown)


@given(st.lists(st.sampled_from([0, 0, 1, -1, 2, -2, -3, 0.5]), min_size=6, max_size=6))
def test_any_unit_is_spelt_so_that_it_reads_back(powers):
    dimensions = get_or_create_dimension([*powers, 0])
    assert parse_quantity(as_expression(si_symbol(dimensions))) == Quantity(1.0, dim=dimensions)
    assert parse_quantity(suitable_unit(dimensions, 1e-7)).dim == dimensions
