"""The same sweeps, read from each format."""

from datetime import UTC, datetime

import neo
import numpy as np
import pandas as pd
import pynwb
import pytest
import quantities as pq
from brian2 import Mohm, ms, mV, pA
from cells import leaky
from pynwb import icephys

import evolbrian as eb
from evolbrian.errors import DataError, SettingError

TIMES = np.arange(400) * 0.05
CURRENT = np.outer([-20, 40], (TIMES >= 5) & (TIMES < 15)).astype(float)
VOLTAGE = (-70 + np.cumsum(CURRENT, axis=1) / 1e3 + np.sin(TIMES)).round(4)
VOLTAGE[1, 200:210] = 30
LONG = pd.DataFrame(
    {
        "sweep": np.repeat([1, 2], 400),
        "time (ms)": np.tile(TIMES, 2).round(2),
        "voltage (mV)": VOLTAGE.ravel(),
        "current (pA)": CURRENT.ravel(),
    }
)


def check(recording):
    assert (recording.clamp, recording.dt) == ("current", pytest.approx(5e-5))
    np.testing.assert_allclose(recording.voltage / mV, VOLTAGE, rtol=1e-6)
    np.testing.assert_allclose(recording.current / pA, CURRENT, rtol=1e-6)
    assert list(recording.spike_counts) == [0, 1] and recording.epochs()[0] == range(100, 300)
    assert recording.spikes[1] * 1e3 == pytest.approx(9.975, abs=0.002)


@pytest.mark.parametrize(
    "text",
    [
        LONG.to_csv(index=False),
        "\ufeffCell 3; layer 5\r\n\r\n"
        + LONG.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        LONG.drop(columns="sweep").to_csv(index=False, sep="\t").replace("-", "\u2212") + "\n\n",
        pd.DataFrame(
            {"t_s": TIMES / 1e3, "Vm 1 [V]": VOLTAGE[0] / 1e3, "Vm 2 [V]": VOLTAGE[1] / 1e3}
            | {"I1/nA": CURRENT[0] / 1e3, "I2/nA": CURRENT[1] / 1e3}
        ).to_csv(),
    ],
    ids=["plain", "spreadsheet", "unnumbered", "wide"],
)
def test_a_table(text, tmp_path):
    (path := tmp_path / "cell.csv").write_bytes(text.encode())
    check(eb.read_recording(path))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LONG[:0], "no samples"),
        (LONG.drop(columns="current (pA)"), "has no stimulus"),
        (LONG.rename(columns=lambda name: name.split()[0]), "headings with units"),
        (LONG.drop(index=range(50, 60)), "rise evenly.*line 52"),
        (LONG.astype(object).replace(30.0, "clipped"), "Line 602.*'clipped'"),
    ],
)
def test_a_faulty_table_is_named(table, message, tmp_path):
    table.to_csv(path := tmp_path / "cell.csv", index=False)
    with pytest.raises(DataError, match=message):
        eb.read_recording(path)


def test_a_neo_block():
    block = neo.Block()
    for voltage, current in zip(VOLTAGE, CURRENT, strict=True):
        block.segments.append(segment := neo.Segment())
        for values, units in ((current / 1e3, "nA"), (voltage, "mV")):
            segment.analogsignals.append(neo.AnalogSignal(values, units, sampling_rate=20 * pq.kHz))
    check(eb.read_recording(block))


@pytest.mark.parametrize("has_table", [True, False])
def test_an_nwb_file(has_table, tmp_path):
    file = pynwb.NWBFile("steps", "cell", datetime(2020, 1, 1, tzinfo=UTC))
    electrode = file.create_icephys_electrode(
        name="pipette", description="", device=file.create_device(name="amplifier")
    )
    for sweep in range(2):
        common = {"electrode": electrode, "rate": 2e4, "gain": 1.0, "sweep_number": np.uint(sweep)}
        stimulus = icephys.CurrentClampStimulusSeries(
            name=f"in{sweep}", data=CURRENT[sweep], conversion=1e-12, **common
        )
        response = icephys.CurrentClampSeries(
            name=f"out{sweep}", data=VOLTAGE[sweep], conversion=1e-3, **common
        )
        if has_table:
            file.add_intracellular_recording(
                electrode=electrode, stimulus=stimulus, response=response
            )
        else:
            file.add_stimulus(stimulus)
            file.add_acquisition(response)
    with pynwb.NWBHDF5IO(path := tmp_path / "cell.nwb", "w") as io:
        io.write(file)
    check(eb.read_recording(path))


@pytest.mark.parametrize("name", ["cell.abf", "cell.nwb", "cell.csv"])
def test_a_damaged_file_is_one_error(name, tmp_path):
    (path := tmp_path / name).write_bytes(b"ABF2" + bytes(range(256)))
    with pytest.raises(DataError, match=name):
        eb.read_recording(path)


def test_abf_files_agree_with_neos_reader(shared):
    path = shared("data/recordings/steps-regular.abf")
    cell, other = eb.read_recording(path), neo.io.AxonIO(str(path))
    segment = other.read_block().segments[16]
    np.testing.assert_allclose(
        cell.voltage[16] / mV, segment.analogsignals[0].magnitude[:, 0], atol=1e-3
    )
    command = other.read_protocol()[16].analogsignals[0].magnitude[:, 0]
    np.testing.assert_allclose(cell.current[16] / pA, command)
    assert eb.rheobase(cell).rheobase / pA == pytest.approx(50)
    step = np.asarray(cell.voltage / mV)[3]
    by_hand = (step[11940:12930].mean() - step[2650:2930].mean()) / -25 * 1e3
    assert eb.passive_properties(cell).input_resistance / Mohm == pytest.approx(by_hand, rel=0.01)


def test_the_clamp_of_an_abf_file_is_known(shared):
    path = shared("data/recordings/voltage-steps.abf")
    curve = eb.iv_curve(path)
    assert curve.voltage / mV == pytest.approx(np.arange(-110, -49, 5))
    assert (np.diff(curve.steady) > 0).all()
    with pytest.raises(DataError, match=r"needs a recording in current clamp.*is in voltage clamp"):
        eb.fit("adex", path)
    assert 60 < eb.rheobase(shared("data/recordings/ramp.abf")).rheobase / pA < 70


def test_resets_count_as_spikes_and_sweeps_can_be_chosen():
    run = eb.current_clamp(leaky(), [100, 300] * pA, 100 * ms)
    again = eb.Recording(run.voltage, run.current, run.dt * 1e3 * ms)
    np.testing.assert_allclose(again.spikes[1], run.spikes[1], atol=5e-5)
    assert list(again[::-1].spike_counts) == [4, 0]
    with pytest.raises(SettingError, match="sweeps 0 to 1"):
        again[2]
