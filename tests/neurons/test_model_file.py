import pytest
from brian2 import mV

import evolbrian as eb
from evolbrian.neurons import find_neuron
from evolbrian.neurons.catalogue import MODEL_FOLDER, OTHERS

CLEAN = (MODEL_FOLDER / "adex.toml").read_text()


def read(folder, content):
    path = folder / "adex.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return eb.Neuron.from_file(path)


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(": volt", ": volt  # the potential: it's in volts = V").rstrip(),
        CLEAN.replace("\ndv/dt", "\n\t# membrane\n\n\tdv/dt"),
        CLEAN.replace(" - w + I)/C", "\n         - w + I)/C"),
        CLEAN.replace("281*pF", "281 pF").replace("30*nS", "30nS").replace("-70.6", "\u221270.6"),
        CLEAN.replace('"""\nv = V_r\nw += b\n"""', '["v = V_r", "w += b"]'),
    ],
)
def test_a_file_as_people_type_it_gives_the_same_model(typed, tmp_path):
    assert typed != CLEAN
    assert read(tmp_path, typed).to_json() == find_neuron("adex").to_json()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("281*pF", "281*pFarad", "C: Unknown unit 'pFarad'"),
        (": volt", ": vlot", "vlot"),
        (": volt", ": mV", "mV"),
        ("/tau_w", "/tauw", "equation of w.*'tauw'. Did you mean 'tau_w'"),
        ("/tau_w", "", "equation of w"),
        ("w += b", "W += b", "'W'. Did you mean 'w'"),
        ("threshold =", "treshold =", "'treshold'. Did you mean 'threshold'"),
        ('"144*ms"', "144*ms", "line 23"),
        ('"144*ms"', '"144,5*ms"', "tau_w"),
        ('v = "E_L"', 'V = "E_L"', "'V'. Did you mean 'v'"),
        ('b = "80.5*pA"', 'b = "80.5*pA"\nV = "-60*mV"', "Nothing uses V.*Did you mean 'v'"),
        ("[parameters]", "[parameter]", "Did you mean 'parameters'"),
        ('b = "80.5*pA"', 'b = "80.5*pA"\nb = "0*pA"', "line 26"),
        ('"281*pF"', "\"__import__('os').getcwd()\"", "C: Only arithmetic"),
    ],
)
def test_a_slip_gets_a_message_with_its_line_or_symbol(old, new, message, tmp_path):
    with pytest.raises(eb.EvolbrianError, match=f"adex.toml.*{message}"):
        read(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("slip", "message"),
    [("s(x - x_R)", r"equation of z: s is not a function.*s\*\("), ("s*(x - xR)", "of z.*'xR'")],
)
def test_a_slip_in_a_model_with_no_units_is_blamed_on_its_own_equation(slip, message, tmp_path):
    equations = f"dx/dt = x - z : 1\\ndz/dt = {slip} - z : 1"
    (path := tmp_path / "slow.toml").write_text(
        f'equations = "{equations}"\n[parameters]\ns = 4\nx_R = -1.6'
    )
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.equilibria(path)


def test_other_encodings_and_huge_files_are_refused(tmp_path):
    with pytest.raises(eb.EvolbrianError, match="not UTF-8"):
        read(tmp_path, CLEAN.encode("utf-16"))
    with pytest.raises(eb.EvolbrianError, match="limit of 1 MB"):
        read(tmp_path, CLEAN + "#" * 2**20)


def test_shipped_models_have_names():
    assert {"fitzhugh-nagumo", "morris-lecar", "hodgkin-huxley", "izhikevich"} < OTHERS.keys()
    assert find_neuron("AdEx").parameters["V_T"] / mV == pytest.approx(-50.4)
    with pytest.raises(eb.EvolbrianError, match="Did you mean 'izhikevich'"):
        find_neuron("izikevich")
