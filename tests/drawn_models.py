"""Models of several families with random parameters and stimuli, and their spikes by SciPy.

`python tests/drawn_models.py 400` prints the worst error of `simulate` among so many.
"""

import json
import math
import sys
from dataclasses import dataclass, field

import numpy as np
from brian2 import Hz, ms
from scipy.integrate import solve_ivp
from scipy.special import exprel

import evolbrian as eb


@dataclass
class Drawn:
    """In mV and ms, with the input `I`. The threshold is a level of `v`."""

    rates: dict
    start: dict
    level: float
    drive: float
    duration: float
    reset: dict = field(default_factory=dict)
    refractory: float = 0
    methods: tuple = (None, None, "rk2", "rk4", "euler")


def quadratic(draw):
    peak, tau = 10 ** draw(1, 3), draw(5, 20)
    return Drawn({"v": f"(v*v + I)/{tau}"}, {"v": 0}, peak, draw(1, 20), 300, {"v": f"{-peak}"})


def quartic(draw):
    rates = {"v": f"(v**4 + {draw(0.2, 2)}*v - w + I)/5", "w": f"{draw(0.02, 0.2)}*(v - w)"}
    reset = {"v": f"{draw(-1.5, 0)}", "w": f"w + {draw(0, 0.5)}"}
    return Drawn(rates, {"v": -1, "w": 0}, draw(3, 20), draw(1, 4), 200, reset)


def izhikevich(draw):
    rates = {
        "v": "0.04*v*v + 5*v + 140 - u + I",
        "u": f"{draw(0.01, 0.1)}*({draw(0.2, 0.25)}*v - u)",
    }
    reset = {"v": f"{draw(-65, -48)}", "u": f"u + {draw(1, 8)}"}
    return Drawn(rates, {"v": -70, "u": -14}, 30, draw(5, 20), 400, reset)


def exponential(draw):
    slope = draw(1, 4)
    rates = {
        "v": f"(-70 - v + {slope}*exp((v + 50)/{slope}) - w + I)/{draw(5, 25)}",
        "w": f"({draw(0, 0.4)}*(v + 70) - w)/{draw(30, 300)}",
    }
    reset = {"v": f"{draw(-65, -48)}", "w": f"w + {draw(0, 8)}"}
    pause = max(0, draw(-3, 3))
    return Drawn(rates, {"v": -70, "w": 0}, draw(-35, 20), draw(30, 70), 400, reset, pause)


def hodgkin_huxley(draw):
    warm = draw(1, 2)
    rates = {
        "v": f"I - {draw(110, 200)}*m**3*h*(v - 50) - 36*n**4*(v + 77) - 0.3*(v + 54.4)",
        "n": f"{warm}*(0.1/exprel(-(v + 55)/10)*(1 - n) - 0.125*exp(-(v + 65)/80)*n)",
        "m": f"{warm}*((1 - m)/exprel(-(v + 40)/10) - 4*exp(-(v + 65)/18)*m)",
        "h": f"{warm}*(0.07*exp(-(v + 65)/20)*(1 - h) - h/(1 + exp(-(v + 35)/10)))",
    }
    start = {"v": -65, "n": 0.32, "m": 0.05, "h": 0.6}
    return Drawn(
        rates, start, -20, draw(8, 25), 150, methods=(None, None, "rk2", "exponential_euler")
    )


def interneuron(draw):
    m = "(1 + 4*exp(-(v + 60)/18)*exprel(-(v + 35)/10))**-3"
    speed = draw(2, 5)
    rates = {
        "v": f"I - {draw(30, 45)}*{m}*h*(v - 55) - 9*n**4*(v + 90) - 0.1*(v + 65)",
        "h": f"{speed}*(0.07*exp(-(v + 58)/20)*(1 - h) - h/(1 + exp(-(v + 28)/10)))",
        "n": f"{speed}*(0.1/exprel(-(v + 34)/10)*(1 - n) - 0.125*exp(-(v + 44)/80)*n)",
    }
    return Drawn(rates, {"v": -64, "h": 0.78, "n": 0.09}, -10, draw(0.5, 4), 150)


def hindmarsh_rose(draw):
    rates = {"v": "y - v**3 + 3*v*v - z + I", "y": "1 - 5*v*v - y"}
    rates["z"] = f"{draw(0.002, 0.008)}*(4*(v + 1.6) - z)"
    return Drawn(rates, {"v": -1.6, "y": -11.8, "z": 1.5}, 1, draw(1.6, 2.7), 800)


def square_wave(draw):
    """Butera, Rinzel and Smith (1999), with a quicker slow gate."""
    sodium = "2.8*h/(1 + exp(-(v + 40)/6)) + 28*(1 - n)/(1 + exp(-(v + 34)/5))**3"
    rates = {
        "v": f"(I - ({sodium})*(v - 50) - 11.2*n**4*(v + 85) - 2.8*(v + 60))/21",
        "n": "(1/(1 + exp(-(v + 29)/4)) - n)*cosh((v + 29)/8)/10",
        "h": f"(1/(1 + exp((v + 48)/6)) - h)*cosh((v + 48)/12)/{draw(4000, 10000)}",
    }
    return Drawn(rates, {"v": -52, "n": 0, "h": 0.52}, -20, draw(4, 9), 2500)


FAMILIES = [quadratic, quartic, izhikevich, exponential]
FAMILIES += [hodgkin_huxley, interneuron, hindmarsh_rose, square_wave]


def draw_stimulus(draw, model):
    """The stimulus, its value in time, and the times of its jumps."""
    size, end, kind = model.drive, model.duration, draw(0, 4)
    on, off, cycles = draw(0, 0.2) * end, draw(0.7, 1) * end, draw(1, 6) / end
    if kind < 1:
        return eb.Constant(size), lambda t: size, []
    if kind < 2:
        return eb.Step(size, on * ms, off * ms), lambda t: size * (on <= t < off), [on, off]
    if kind < 3:
        return eb.Ramp(0.8 * size, size), lambda t: size * (0.8 + 0.2 * t / end), []
    wave = eb.Sine(0.2 * size, 1e3 * cycles * Hz, size)
    return wave, lambda t: size * (1 + 0.2 * math.sin(2 * math.pi * cycles * t)), []


def exact_spikes(model, current, jumps=(), tolerance=1e-10):
    names = list(model.rates)
    functions = {"exp": lambda x: math.exp(min(x, 300)), "cosh": math.cosh, "exprel": exprel}
    rates = eval(f"lambda {', '.join(names)}, I: [{', '.join(model.rates.values())}]", functions)

    def crossing(t, state):
        # The last mV of an exponential spike take less time than a float resolves.
        steep = rates(*state, 0)[0] / 1e7 - 1 if model.reset and state[0] > -45 else -1
        return max(state[0] - model.level, steep)

    crossing.direction, crossing.terminal = 1, bool(model.reset)
    t, state, spikes, release = 0.0, list(model.start.values()), [], 0.0
    while t < model.duration:
        stop = min(edge for edge in (*jumps, release, model.duration) if edge > t)
        middle, free = (t + stop) / 2, [t >= release, *[1] * (len(names) - 1)]

        def slopes(now, x, middle=middle, free=free):
            return np.multiply(rates(*x, current(middle if jumps else now)), free)

        solved = solve_ivp(
            slopes, (t, stop), state, "LSODA", events=crossing, rtol=tolerance, atol=tolerance
        )
        assert solved.success
        spikes += list(solved.t_events[0])
        t, state = solved.t[-1], list(solved.y[:, -1])
        if solved.status == 1:
            values = dict(zip(names, state, strict=True))
            state = [eval(model.reset.get(name, name), values) for name in names]
            release = t + model.refractory
    return np.array(spikes)


def as_neuron(model, method=None):
    lines = [f"d{name}/dt = ({rate})/ms : 1" for name, rate in model.rates.items()]
    lines[0] += " (unless refractory)" * bool(model.refractory)
    return eb.Neuron(
        "\n".join(lines),
        f"v > {model.level}",
        "\n".join(f"{name} = {value}" for name, value in model.reset.items()),
        model.refractory * ms or None,
        {"I": 0},
        initial=model.start,
        method=method,
    )


def bursts(times):
    """The spikes of each whole burst."""
    gaps = np.diff(times)
    is_pause = (gaps[1:-1] > 3 * gaps[2:]) & (gaps[1:-1] > 1.5 * gaps[:-2])
    return np.diff(np.flatnonzero(is_pause)).tolist()


def try_one(seed, **options):
    """The relative error of the rate, whether the bursts are right, and the run's settings."""
    random = np.random.default_rng(seed)

    def draw(low, high):
        return round(float(random.uniform(low, high)), 4)

    model = FAMILIES[seed % len(FAMILIES)](draw)
    stimulus, current, jumps = draw_stimulus(draw, model)
    neuron = as_neuron(model, model.methods[random.integers(len(model.methods))])
    run = eb.simulate(neuron, model.duration * ms, stimulus, record=[], progress=False, **options)
    found, exact = run.spike_times.values * 1e3, exact_spikes(model, current, jumps)
    count = min(len(found), len(exact))
    lone = np.concatenate([found[count:], exact[count:]])
    ends = np.array([*jumps, model.duration])  # a last spike may just miss one of these
    errors = [0, *(np.abs(lone[:, None] - ends).min(axis=1) / model.duration)]
    if count:
        errors.append(abs(found[0] / exact[0] - 1))
    if count > 1:
        errors.append(abs(np.ptp(found[:count]) / np.ptp(exact[:count]) - 1))
    settings = json.loads(run.attrs["settings"]) | {"spikes": len(exact)}
    return max(errors), bursts(found[:count]) == bursts(exact[:count]), settings


if __name__ == "__main__":
    worst = 0.0
    for seed in range(*map(int, sys.argv[1:])):
        error, is_right, settings = try_one(seed)
        shown = [settings[key] for key in ("spikes", "method", "dt_ms", "converged")]
        name = FAMILIES[seed % len(FAMILIES)].__name__
        print(seed, name, f"{error:.3%}", "" if is_right else "wrong bursts", *shown, flush=True)
        worst = max(worst, error)
    print(f"worst error: {worst:.3%}")
