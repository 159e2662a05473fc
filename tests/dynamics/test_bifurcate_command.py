import json

import pytest
from click.testing import CliRunner

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.neurons.catalogue import MODEL_FOLDER

HODGKIN_HUXLEY = (MODEL_FOLDER / "hodgkin-huxley.toml").read_text()


def bifurcate(model, options):
    arguments = ["bifurcate", str(model), *options.split()]
    return CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("written", "span", "factor"),
    [
        ('"0*uA/cm**2"', "-5 200", 1),
        ('"2*5*nA/mm^2"', "0 2e3", 10),
        ('"0 amp/meter**2"', "0 2", 0.01),
        ('"0*uA/cm**2"', "0 2*A/meter**2", 1),
    ],
)
def test_values_are_in_the_unit_of_the_file(written, span, factor, tmp_path):
    model = tmp_path / "model.toml"
    model.write_text(HODGKIN_HUXLEY.replace('"0*uA/cm**2"', written))
    points = json.loads(bifurcate(model, f"--parameter I --range {span} --no-cycles --json"))[
        "points"
    ]
    assert [point["type"] for point in points] == ["hopf", "hopf"]
    assert [point["value"] / factor for point in points] == pytest.approx([9.7793, 154.5263], 1e-5)


def test_a_file_with_no_units_at_all_is_printed_and_drawn(tmp_path):
    model = tmp_path / "$cubic_$.toml"
    model.write_text('equations = "dx/dt = p + a*x - x**3 : 1"\n[parameters]\np = 0\na = 1\n')
    table = bifurcate(model, f"--parameter p --range -3 3 --set a=3 --out {tmp_path / 'x.svg'}")
    assert [line.split() for line in table.splitlines()[2:4]] == [
        ["fold", "-2", "1"],
        ["fold", "2", "-1"],
    ]
    assert table.splitlines()[4:] == ["Bistable for p from -2 to 2: 2 resting states."]
    assert "$cubic_$ (time in ms)" in (tmp_path / "x.svg").read_text()
    result = json.loads(bifurcate(model, "--parameter p --range -3 3 --second a -1 2 --json"))
    (cusp,) = result["two_parameters"]["points"]
    assert cusp == {"type": "cusp", "values": pytest.approx({"p": 0, "a": 0}, abs=1e-6)}


def test_cycles_are_printed_and_listed():
    options = "--parameter I --range -30 60 --set g_Ca=4 --set V3=12 --set V4=17.4 --set phi=0.23"
    result = json.loads(bifurcate("morris-lecar", f"{options} --json"))
    assert [(point["type"], point["value"]) for point in result["cycle_points"]] == [
        ("homoclinic", pytest.approx(35.0067342)),
        ("fold of cycles", pytest.approx(40.59335196)),
    ]
    assert result["cycle_points"][1]["period"] == pytest.approx(21.110055)
    assert result["excitability"] == 2 and result["families"][0]["period"][-1] is None
    table = bifurcate("morris-lecar", options)
    assert "Multistable for I from 36.3162 to 39.9632" in table and "infinite" in table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--parameter J --range 0 1", "Unknown parameter"),
        ("--parameter I --range 0 1mV", "must have the unit amp"),
        ("--parameter I --range 0 1,5", "Only arithmetic"),
        ("--parameter I --range 0 nan", "nan"),
        ("--parameter I --range 1 1", "lower value to a higher"),
        ("--parameter I --range 0 1 --effort 0", "positive number"),
        ("--parameter I --range 0 1 --set a", "NAME=VALUE"),
        ("--parameter I --range 0 1 --second I 0 1", "another parameter"),
        ("--parameter I --range 0 1 --out x.docx", "must end with .png"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        bifurcate("adex", options)
