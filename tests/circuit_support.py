"""Run one script on Brian2's runtime device and on ours; and random circuits to do that with."""

from contextlib import contextmanager

import brian2 as b
import numpy as np
from brian2 import Hz, ms, mV
from brian2.synapses.synapses import SynapticPathway

import evolbrian as eb


@contextmanager
def on_device():
    eb.set_device()
    try:
        yield b.get_device()
    finally:
        b.set_device("runtime")
        b.defaultclock.dt = 0.1 * ms


def states(network):
    """Every array of every object, copied."""
    return {
        f"{item.name}.{name}": np.array(variable.get_value())
        for item in network.sorted_objects
        if isinstance(item, b.Group) and not isinstance(item, b.Subgroup | SynapticPathway)
        for name, variable in item.variables.items()
        if isinstance(variable, b.core.variables.ArrayVariable) and not name.startswith("_")
    } | {"t": float(network.t)}


def assert_as_in_brian2(script, *, left=()):
    """`script` returns a dict of arrays. `left` names the objects that need not compile."""
    try:
        expected = script()
    finally:
        b.defaultclock.dt = 0.1 * ms
    with on_device() as device:
        found = script()
        assert {name.rstrip("_0123456789") for name in device.left_to_brian2} == set(left)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        scale = np.max(np.abs(np.asarray(values, float)), initial=0, where=np.isfinite(values))
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-9 * scale, err_msg=name)
    return found


_MODELS = [
    ("exact", "dv/dt = (drive + bias - v)/tau : 1 (unless refractory)\ndg/dt = -g/(3*ms) : 1"),
    ("euler", "dv/dt = (drive + bias + g + gap - v + wave(t))/tau : 1\ndg/dt = -g/(4*ms) : 1"),
    (
        "rk2",
        "dv/dt = (drive + 0.1*exp(v - 1) - v + leak + gap)/tau : 1 (unless refractory)\n"
        "dg/dt = -g*(1 + v**2)/(5*ms) : 1\nleak = g*tanh(2 - v) + field(t, i % 3) : 1",
    ),
    (
        "exponential_euler",
        "dv/dt = (drive - v + abs(g)*(2 - v) + slow)/tau : 1 (unless refractory)\n"
        "dg/dt = -g/(5*ms) : 1\nslow = 0.2*sin(t/ms + i) + bias : 1 (constant over dt)",
    ),
]
_SYNAPSES = [
    {"on_pre": "g += 0.05"},
    {"on_pre": "v += kick"},
    {"model": "w : 1", "on_pre": "v_post += w*(1 + 0.1*bias_pre) + 1e-4*(i - j)"},
    {"model": "w : 1", "on_pre": {"fast": "g += w", "late": "g -= 0.5*w; w *= 0.99"}},
    {
        "model": "w : 1\ndx/dt = -x/(9*ms) : 1 (event-driven)\ndy/dt = -y/tau : 1 (event-driven)",
        "on_pre": "g += w; x += 0.01; w = clip(w - y, 0, 0.2)",
        "on_post": "y += 0.012; w = clip(w + x, 0, 0.2)",
    },
    {
        "model": "w : 1\ndz/dt = (0.1*v_post - z)/(7*ms) : 1 (clock-driven)",
        "on_pre": "z += 0.2; g += w*z/N_incoming",
        "on_post": "hits_pre += 1",
        "method": "euler",
    },
]


def random_script(seed):
    """A deterministic script that mixes Brian2's features, with changes between its runs."""

    def script():
        rng = np.random.default_rng(seed)
        b.seed(seed)
        names = {
            "tau": rng.uniform(4, 9) * ms,
            "kick": rng.uniform(-0.03, 0.05),
            "wave": b.TimedArray(rng.uniform(0, 0.5, 9), dt=2 * ms),
            "field": b.TimedArray(rng.uniform(0, 0.5, (30, 3)), dt=0.5 * ms),
        }
        groups = [_group(rng, f"cells{k}") for k in range(rng.integers(1, 3))]
        times = rng.permutation(90)[:40] * 0.1 * ms
        period = rng.choice([0, 10]) * ms
        sender = b.SpikeGeneratorGroup(9, rng.integers(0, 9, 40), times, period=period, name="in")
        synapses = [_synapses(rng, [*groups, sender], groups, f"syn{k}") for k in range(3)]
        network = b.Network(groups, sender, synapses, _extras(rng, groups, synapses))
        if rng.random() < 0.3:
            network.schedule = ["start", "groups", "synapses", "thresholds", "resets", "end"]

        network.run(8 * ms, namespace=names)
        network.store()
        network.run(3 * ms, namespace=names)
        before = {f"before {name}": values for name, values in states(network).items()}
        if rng.random() < 0.5:
            network.restore()
        groups[0].drive, names["tau"] = "drive*1.1", names["tau"] * 0.9
        if rng.random() < 0.5:  # only now, since Brian2 cannot store such a clock
            _part(rng, groups[-1]).run_at("v -= 0.001*i", [1, 11.53, 15] * ms)
        synapses[0].connect(i=[0, 1], j=[1, 0])
        synapses[1].active = rng.random() < 0.8
        if not (delay := synapses[2].contained_objects[0].variables["delay"]).scalar:
            # Longer, since NumPy code mishandles a synapse that is reached twice in a step.
            delay.set_value(np.abs(delay.get_value()) + rng.uniform(0, 1e-3, delay.size))
        network.run(12.05 * ms, namespace=names)
        return before | states(network)

    return script


def _part(rng, group):
    start = rng.integers(1, len(group) // 2)
    return group if rng.random() < 0.4 else group[start : rng.integers(start + 3, len(group) + 1)]


def _group(rng, name):
    method, model = _MODELS[rng.integers(len(_MODELS))]
    refractory = [1.5 * ms, "(1 + 0.1*(i % 5))*ms", "v > 0.1 and t - lastspike < 2*ms"]
    group = b.NeuronGroup(
        rng.choice([10, 70, 150, 1100], p=[0.3, 0.3, 0.3, 0.1]),
        model + "\ndrive : 1\nbias : 1\ngap : 1\nhits : integer\ngain : 1 (shared)",
        threshold="v > 1",
        reset="v = 0.2*bias + 0.11; hits += 2",
        refractory=refractory[rng.integers(3)],
        events={"low": "v < 0.3 and g > 0"},
        method=method,
        name=name,
    )
    group.run_on_event("low", "g *= 0.9")
    group.v, group.drive, group.bias = "rand()", "1.2 + 2*rand()", "0.1*randn()"
    return group


def _synapses(rng, sources, targets, name):
    settings = dict(_SYNAPSES[rng.integers(len(_SYNAPSES))])
    source = sources[rng.integers(len(sources) - ("_pre" in str(settings.values())))]
    source = source if source.name == "in" else _part(rng, source)
    target = _part(rng, targets[rng.integers(len(targets))])
    kind = rng.choice(["none", "equal", "few", "many"])
    if kind == "equal" and isinstance(settings["on_pre"], str):
        settings["delay"] = rng.uniform(0, 4) * ms
    synapses = b.Synapses(source, target, name=name, **settings)
    count = len(source) * min(len(target), rng.choice([2, 40]))
    if rng.random() < 0.5:  # unsorted, and with pairs that repeat
        synapses.connect(
            i=rng.integers(0, len(source), count), j=rng.integers(0, len(target), count)
        )
    else:
        synapses.connect(p=count / len(source) / len(target))
    if "model" in settings:
        synapses.w = "0.05*rand()"
    for pathway in synapses.contained_objects:
        if kind in ("few", "many") and hasattr(pathway, "queue"):
            steps = rng.integers(0, 3 if kind == "few" else 45, len(synapses))
            pathway.delay = (steps + rng.uniform(-0.4, 0.4, len(steps))) * 0.1 * ms
    return synapses


def _extras(rng, groups, synapses):
    cells = groups[0]
    extras = [
        b.SpikeMonitor(cells, name="spikes"),
        b.SpikeMonitor(_part(rng, groups[-1]), "g", name="marked"),
        b.PopulationRateMonitor(_part(rng, cells), name="rate"),
        b.StateMonitor(
            _part(rng, cells),
            ["v", "hits"],
            [2, 0],
            name="trace",
            when=rng.choice(["start", "end"]),
        ),
    ]
    if rng.random() < 0.5:
        extras.append(b.EventMonitor(cells, "low", record=False, name="lows"))
        extras.append(b.StateMonitor(synapses[1], "g", [0], dt=0.25 * ms, name="slow_trace"))
    if rng.random() < 0.5:
        gaps = b.Synapses(
            cells, _part(rng, cells), "gap_post = 0.02*(v_pre - v_post) : 1 (summed)", name="gaps"
        )
        gaps.connect(p=5 / len(cells))
        extras.append(gaps)
    if rng.random() < 0.5:
        cells.run_regularly(
            "gain = gain*0.5 + 0.01; bias += gain*(hits // 3 % 2)",
            dt=rng.choice([0.1, 0.7]) * ms,
            when=rng.choice(["start", "after_groups", "end"]),
        )
    if rng.random() < 0.5:
        follower = b.NeuronGroup(
            6, "du/dt = (seen - u)/(2*ms) : 1\nseen : 1 (linked)", method="euler", name="follower"
        )
        follower.seen = b.linked_var(cells, "v", index=rng.integers(0, len(cells), 6))
        extras.append(follower)
    if rng.random() < 0.5:

        def steer():
            cells.bias_[:3] = 1e-3 * extras[0].num_spikes / len(cells) + 0.01 * len(extras[3].t)

        extras.append(b.NetworkOperation(steer, dt=1.1 * ms, when="before_thresholds"))
    return extras


def noisy_circuit(cells=200, rate=3000 * Hz):
    """A small plastic circuit under Poisson input."""
    group = b.NeuronGroup(
        cells,
        "dv/dt = (I - v)/tau : volt (unless refractory)\nI : volt",
        threshold="v > 15*mV",
        reset="v = 0*mV",
        refractory=2 * ms,
        method="exact",
        namespace={"tau": 10 * ms},
        name="cells",
    )
    plastic = b.Synapses(
        group,
        group,
        "w : volt\ndx/dt = -x/(20*ms) : 1 (event-driven)",
        on_pre="v += w; x += 1",
        on_post="w = clip(w + eta*(x - 0.3), 0*mV, 1*mV)",
        namespace={"eta": 0.01 * mV},
        name="plastic",
    )
    plastic.connect(j="(i + 7*k + 1) % N_post for k in range(10)")
    plastic.w, plastic.delay = 0.2 * mV, "(1 + j % 3)*ms"
    drive = b.PoissonInput(group, "v", 100, rate / 100, 0.5 * mV)
    return b.Network(group, plastic, drive, b.SpikeMonitor(group, name="spikes"))
