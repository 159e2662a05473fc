"""Small models with closed forms, and Hodgkin and Huxley's equations for SciPy."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import exprel

import evolbrian as eb

PASSIVE = {"C": "200*pF", "g_L": "10*nS", "E_L": "-70*mV", "I": "0*pA"}


def leaky(**changes):
    """20 ms and 100 Mohm, with its threshold 20 mV above rest."""
    return eb.Neuron(
        "dv/dt = (g_L*(E_L - v) + I)/C : volt",
        "v > -50*mV",
        "v = E_L",
        parameters=PASSIVE,
        initial={"v": "E_L"},
    ).derive(**changes)


def resonator():
    equations = "dV/dt = (g_L*(E_L - V) - w + I)/C : volt\ndw/dt = (a*(V - E_L) - w)/tau_w : amp"
    values = PASSIVE | {"a": "30*nS", "tau_w": "100*ms"}
    return eb.Neuron(equations, parameters=values, initial={"V": "-60*mV"})


def gate_rates(v):
    """The opening and closing rates of m, h and n, in mV and ms."""
    opening = [
        1 / exprel(-(v + 40) / 10),
        0.07 * np.exp(-(v + 65) / 20),
        0.1 / exprel(-(v + 55) / 10),
    ]
    closing = [
        4 * np.exp(-(v + 65) / 18),
        1 / (1 + np.exp(-(v + 35) / 10)),
        0.125 * np.exp(-(v + 65) / 80),
    ]
    return np.array(opening), np.array(closing)


def gates(v, times=np.inf, start=0):
    """At a potential that is held, as (3, times)."""
    opening, closing = (rates[:, None] for rates in gate_rates(v))
    steady = opening / (opening + closing)
    return steady + (start - steady) * np.exp(-(opening + closing) * times)


def axon_rates(current, g_Na=120, g_K=36, g_L=0.3, E_L=-54.4, C=1):
    def rates(t, state):
        v, m, h, n = state
        opening, closing = gate_rates(v)
        ionic = g_Na * m**3 * h * (v - 50) + g_K * n**4 * (v + 77) + g_L * (v - E_L)
        return [(current - ionic) / C, *(opening * (1 - state[1:]) - closing * state[1:])]

    return rates


def solve(rates, span, start, level=-20, **options):
    def crossing(t, state):
        return state[0] - level

    crossing.direction, crossing.terminal = 1, options.pop("terminal", False)
    return solve_ivp(rates, span, start, "LSODA", events=crossing, rtol=1e-9, atol=1e-10, **options)
