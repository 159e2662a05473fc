"""XPP's model files. Expected values are closed forms, or come from `xppaut -silent`."""

import json
import math
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from brian2 import Hz, ms
from click.testing import CliRunner

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.model.values import start_value

EXAMPLES = Path("/usr/share/doc/xppaut/examples/ode")
NUMPY = {"backend": "numpy", "progress": False}
needs_xpp = pytest.mark.skipif(not shutil.which("xppaut"), reason="xppaut is not installed")

CELL = """\
% A cell, as people write them (by M\xfcller)
" {I=2} a comment with an action
PARAM i=1.5  Tau = 10,lambda=.5, unused=3 # the drive
number vth=1 % the threshold
!rest=-LAMBDA*vth
f(x, t)=(rest-x+t)/\\
   tau
dV/dT=F(v, I)
W '= -w/tau
drive=i+rest
aux P.E.=v^2/2
aux drive=drive
v(0)=-.5
init w=2,
global 1 {v-Vth/2} {v=rest; w=w+1}
set fast {tau=1}
b v-v'
@ METH=euler, dt=.02, total=100
DONE
Anything may follow.
"""


@pytest.fixture
def ode(tmp_path):
    def write(text, name="model.ode"):
        (tmp_path / name).write_bytes(text.encode("latin-1"))
        return tmp_path / name

    return write


def xppaut(text, folder, options):
    """Its output, with times first. Sets would each have a run, and `only` would hide columns."""
    text = re.split(r"(?im)^d(?:one)?\s*$", re.sub(r"\\\s*\n", "", text))[0]
    text = re.sub(r"(?im)^(set|only) .*", "", text)
    (folder / "peer.ode").write_text(f"{text}\n@ {options}\ndone\n")
    command = ["xppaut", "peer.ode", "-silent"]
    subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    return np.loadtxt(folder / "output.dat", ndmin=2)


@pytest.mark.parametrize("form", [str, str.upper, lambda text: text.replace("\n", " \r\n")])
def test_a_file_as_people_write_it(ode, form, capsys):
    path = ode(form(CELL))
    run = eb.simulate(path, 30 * ms, parameters={"tau": 10}, dt=0.01 * ms, record="P_E", **NUMPY)
    period = 10 * math.log(3)
    assert run.spike_times.values * 1e3 == pytest.approx([period, 2 * period], abs=0.03)
    assert run.P_E[0] == 0.125
    model = eb.Neuron.from_file(path)
    assert model.states == ("V", "W") and model.initial["W"] == 2
    assert (model.dt, model.group_dt, model.group_method) == (None, 0.02 * ms, "euler")
    notes = capsys.readouterr().err.lower()
    assert "no equation uses unused" in notes and "p.e. is renamed p_e" in notes


def test_reserved_names_keep_their_letters_where_they_can(ode, capsys):
    text = (
        "p i=1,lambda=2,Cm=3,e=4,start=5,_k=6,v_pre=7,xi_a=8\nN'=i+lambda+cm+e+start+_k+v_pre+xi_a"
    )
    model = eb.Neuron.from_file(ode(text))
    assert list(model.parameters)[:5] == ["I", "Lambda", "Cm", "E", "Start"]
    assert model.states == ("n",) and start_value(model, model.equations["n"].expr.code) == 36e3
    assert "i is renamed I, because Brian2 reserves it" in capsys.readouterr().err


def test_it_is_accepted_wherever_a_model_is(ode):
    path = ode("par IAPP=0\nv'=v-v^3/3-w+iapp\nw'=.08*(v+.7-.8*w)\n")
    hopf = math.sqrt(1 - 0.064)
    expected = [v**3 / 3 - v + (v + 0.7) / 0.8 for v in (-hopf, hopf)]
    command = ["bifurcate", str(path), "--parameter", "Iapp", "--range", "0", "2", "--json"]
    points = json.loads(CliRunner().invoke(commands, command).stdout)["points"]
    assert [point["value"] for point in points] == pytest.approx(expected)
    (rest,) = eb.equilibria(str(path), parameters={"iapp": 0.875})
    assert rest.eigenvalues.sum() / Hz == pytest.approx(936)
    assert eb.Neuron.from_file(path).group(2).clock.dt == 0.05 * ms


def test_a_guard_against_zero_over_zero_does_not_stop_a_continuation(ode):
    text = "par I=1\ntrap(x,y)=if(abs(x/y)<1e-6)then(y)else(x/(exp(x/y)-1))\nv'=trap(v,2)-I"
    diagram = eb.continuation(ode(text), "I", 1, 3, ranges={"v": (-5, 5)})
    (branch,) = diagram.branches
    v = np.asarray(branch.states["v"])
    assert diagram.converged and np.asarray(branch.values) == pytest.approx(v / np.expm1(v / 2))


def test_convert_writes_the_same_model_as_toml(ode, tmp_path):
    source, target = ode(CELL), tmp_path / "cell.toml"
    for _ in range(2):
        assert CliRunner().invoke(commands, ["convert", str(source), str(target)]).exit_code == 0
    assert "# lambda is renamed Lambda" in target.read_text()
    assert eb.Neuron.from_file(target).to_json() == eb.Neuron.from_file(source).to_json()
    target.write_text("equations = 'mine'")
    refusal = CliRunner().invoke(commands, ["convert", str(source), str(target)]).exception
    assert isinstance(refusal, eb.EvolbrianError)
    assert target.read_text() == "equations = 'mine'"
    assert "dV/dt" in CliRunner().invoke(commands, ["convert", str(source)]).stdout


@pytest.mark.parametrize(
    "formula, value",
    [
        *{"2^3^2": 64, "-2^2": -4, "(-2)^2": 4, "2*3>5": 0, "2>1+2": 3, "1|0&0": 1}.items(),
        *{"1+1&0": 1, "mod(-1,3)": 2, "heav(0)": 1, "flr(-1.5)": -2, "not(2)+1": 1}.items(),
        *{"max(x,-1)+min(x,2)": -4, "atan2(0,x)": math.pi, "atan2(x,0)": -math.pi / 2}.items(),
        ("if(x>0)then(ln(x)+x^.5)else(7)", 7),
        ("if(x==(-3))then(1)else((x+3)/(exp(x+3)-1))", 1),
        ("(x+3)/(1-exp(-(3+x)/10))", 10),
        ("-2*(x+3)*5/(exp(.1*(-3-x))-1)", 100),
        ("x*(2-x)/(-1+exp(x/4))", -15 / math.expm1(-0.75)),
        ("if(abs(x+1)<1e-6)then(4)else((x+1)/(exp((x+1)/4)-1))", -2 / math.expm1(-0.5)),
        ("if(x<0)then(if(t>0)then(1/t)else(5))else(sqrt(x))", 5),
    ],
)
def test_formulas_have_the_values_that_xpp_gives(ode, formula, value):
    model = eb.Neuron.from_file(ode(f"x'=0\ny'={formula}\ninit x=-3"))
    run = eb.simulate(model, 0.2 * ms, dt=0.1 * ms, **NUMPY)
    assert run.y[1] == pytest.approx(0.1 * value)


def random_formula(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(["a", "B", "2", ".5", "0", "1e-1"])
    forms = [f"#{sign}#" for sign in (*"+-*&|<>", "<=", "==")]
    forms += [f"{name}(#)" for name in ("", "sin", "heav", "abs", "not", "g")]
    forms += ["(-#)", "(#)^2", "max(#,#)", "min(#,#)", "if(#)then(#)else(#)"]
    return re.sub("#", lambda _: random_formula(rng, depth - 1), rng.choice(forms))


@needs_xpp
@pytest.mark.parametrize("seed", range(3))
def test_random_formulas_agree_with_xpp(ode, tmp_path, seed):
    rng = random.Random(seed)
    lines = [f"y{k}'={random_formula(rng, 3)}" for k in range(20)]
    text = "\n".join(["par a=1.25,b=-.75", "g(a)=a*a-b", *lines])
    run = eb.simulate(
        eb.Neuron.from_file(ode(text)).derive(method="euler"), 2 * ms, dt=1 * ms, **NUMPY
    )
    expected = xppaut(text, tmp_path, "total=1,dt=1,bound=1e9")[1, 1:]
    assert [run[f"y{k}"].values[1] for k in range(20)] == pytest.approx(expected, 1e-6, 1e-9)


@needs_xpp
@pytest.mark.parametrize(
    "events",
    [
        "global 1 x-.5 {n=n+1}",  # stays past its level
        "global -1 x-.5 {n=n+1}",  # starts past it
        "global 1 x-.5 {x=-.2;y=y*.9;n=n+x+twice}",
        "global 1 x-.5 {n=n+1}\nglobal -1 {y+.3} {n=n+10;k=k*1.5}",
        "global 0 t {y=k/2;n=y+twice}\nglobal 1 t-3 {k=2}",
    ],
)
def test_events_fire_on_crossings_as_in_xpp(ode, tmp_path, events):
    text = f"x'=k*y\ny'=-x\nn'=0\ntwice=2*x\npar k=1\ninit y=1\n{events}"
    expected = xppaut(text, tmp_path, "total=9,dt=.001,nout=9000")[-1, 1:]
    model = eb.Neuron.from_file(ode(text)).derive(method="rk2")
    run = eb.simulate(model, 9.004 * ms, dt=0.004 * ms, **NUMPY)
    assert [run[name][-1] for name in "xyn"] == pytest.approx(expected, rel=0.01, abs=0.03)


@pytest.mark.parametrize("method, growth", [("euler", 0), ("rk4", 0.5)])
def test_noise_has_the_size_and_the_sense_that_xpp_gives_it(ode, method, growth):
    """Euler's method reads it after Ito. The others hold it over a step, after Stratonovich."""
    text = f"wiener w\npush=2*w\nx'=push\ny'=-(1+push)/2\nz'=z*w\nz(0)=1\n@ meth={method}"
    end = eb.simulate(ode(text), 1.01 * ms, dt=0.01 * ms, repeats=4000, seed=1, **NUMPY)
    end = end.isel(time=-1)
    assert end.x.std() == pytest.approx(2, rel=0.05)
    assert end.y.values == pytest.approx(-(1 + end.x.values) / 2)
    assert end.z.mean() == pytest.approx(math.exp(growth), rel=0.08)


@pytest.mark.parametrize(
    "line, message",
    [
        ("y[1..3]'=-y[j]", "arrays"),
        ("table w % 11 -5 5 t", "tables"),
        ("y'=delay(x,2)", "delays"),
        ("markov z 2", "Markov chains"),
        ("y(t)=int{exp(-t)#x}", "integral equations"),
        ("y(t+1)=y/2", "maps"),
        ("@ total=5, METH=Discrete", "maps"),
        ("#include other.ode", "included files"),
        ("y'=erf(x)", "the function erf"),
        ("y'=ran(1)", "ran and normal"),
        ("par a=1/2", "a must be a plain number"),
        ("par a=1,5", "expected name=number"),
        ("X(0)=2*3", "x must be a plain number"),
        ("par X=1", "X is already declared"),
        ("y'=xx", "Unknown name 'xx'"),
        ("y'=x(1-x)", "x is not a function"),
        ("y'=(x", r"expected '\)'"),
        ("y'=__import__('os')", "expected a name or a number"),
        ("f(u)=f(u)\ny'=f(x)", "the function f calls itself"),
        ("a=a+1", "a depends on itself"),
        ("y'=" + "(" * 2000 + "x" + ")" * 2000, "the formula is nested too deeply"),
        ("y'=" + "f(" * 40 + "x" + ")" * 40 + "\nf(u)=u*u", "the formula has more than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_its_cause_and_line(ode, line, message):
    with pytest.raises(eb.EvolbrianError, match=rf"model.ode: line 3: {message}"):
        eb.Neuron.from_file(ode(f"# first\nx'=-x\n{line}\ndone"))


@pytest.mark.slow
@needs_xpp
@pytest.mark.skipif(not EXAMPLES.exists(), reason="Debian's examples of XPPAUT are not installed")
def test_the_examples_of_xppaut_agree_with_it_or_are_refused(tmp_path):
    """With our default settings, and XPP's made so fine that they leave no error to speak of."""
    agreed, refused = [], []
    for path in sorted(EXAMPLES.glob("*.ode")):
        try:
            model = eb.Neuron.from_file(path)
        except eb.EvolbrianError as error:
            assert re.search(r"line \d+: .*(are not supported|is no statement)", str(error))
            refused.append(path.stem)
            continue
        text, calm = path.read_text(), {"sig": 0} if path.stem == "fhn_noise" else {}
        text = text.replace("sig=.1", "sig=0") if calm else text
        fine = "meth=rungekutta,dt=.0005,nout=200"
        if path.stem == "fieldnoy":  # it is stiff
            fine = "meth=cvode,tol=1e-10,atol=1e-10,dt=.1"
        total = 1.5 if path.stem in ("gberg", "tstheti", "tsthomi") else 10  # boundary problems
        expected = xppaut(text, tmp_path, f"{fine},total={total},trans=0,bound=1e12")
        options = {"parameters": calm, "record_dt": 0.1 * ms, "progress": False}
        run = eb.simulate(model, (total + 0.1) * ms, **options)
        for name, column in zip(model.states, expected.T[1:], strict=False):
            if name in model.equations.diff_eq_names:
                slack = 5e-3 * np.abs(column).max() + 1e-9
                assert run[name].values == pytest.approx(column, abs=slack), (path.stem, name)
        agreed.append(path.stem)
    assert (len(agreed), len(refused)) == (55, 46)
