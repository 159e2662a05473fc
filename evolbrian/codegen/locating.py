"""A step that locates spikes within itself, for runs that choose their own time step.

In Brian2's step, a spike and the end of a refractory period wait for the grid, which limits any
method to first order. Here a neuron is reset where it crossed the threshold, and makes up the rest
of that step, its `_lag`, in the next. Nothing is evaluated twice, and there is still no branch.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
from brian2.utils.stringtools import get_identifiers

from evolbrian.codegen.fusion import RANDOM, Draw, FusedCode, keyed_draws
from evolbrian.codegen.step import SPIKES, Frame, StepCode, Stepping, code_of
from evolbrian.model import Neuron

DEFAULT_METHOD = "rk4"
WHEN = "_trace_when"  # how long after the start of a step its spike came, in steps
#: Set for the coarser of two runs, whose step is twice as long. Both then get the same noise.
IS_COARSE = "_is_coarse"
HELD_FOR = "_held_for"  # the time for which `holds_draws` keeps a random number

# Each stage goes a part of the step along the slope of the one before; then the weights of all.
_TABLEAUS = {"rk2": ([0.5], [0.0, 1.0]), "rk4": ([0.5, 0.5, 1.0], [1 / 6, 1 / 3, 1 / 3, 1 / 6])}
_EXPLOSIVE = {"exp", "expm1", "exprel", "sinh", "cosh", "tan"}
# White noise crosses a threshold and returns unseen between steps. Lowering the threshold by this
# much of a step's standard deviation makes up for that: -zeta(1/2)/sqrt(2 pi) (Siegmund, 1979).
_UNSEEN_CROSSINGS = 0.5826
_JUST_PAST = 1e-6  # of a step, so that a reset finds its threshold crossed in spite of rounding
_RESPONSIVE = re.compile(r"\bint\(not_refractory\)")

type States = dict[str, str]  # the names of values, by variable


def locating_step_of(model: Neuron, frame: Frame, *, holds_draws: bool = False) -> StepCode:
    """With `holds_draws`, the random numbers of the model's own subexpressions last `HELD_FOR`."""
    code = _Locating(model, frame, holds_draws).code()
    return replace(code, scalars={IS_COARSE: np.int32, HELD_FOR: np.float64})


def _shared_draws(sites: Iterator[int]) -> Draw:
    """Each draw of the coarse run sums those of the two steps that the fine run takes for it.
    A uniform one is that of the first."""

    def draw(function: str, arguments: list[str]) -> str:
        key, site = "_key_a, _key_b, _neuron_idx", next(sites)
        steps = f"(1 + {IS_COARSE})"
        if function == "randn":
            return f"_shared_normal({key}, t_in_timesteps, {site}, {IS_COARSE})"
        if function == "poisson":
            mean = f"({arguments[0]})"
            return (
                f"(_keyed_poisson({key}, {steps}*t_in_timesteps, {site}, {mean}/{steps})"
                f" + _keyed_poisson({key}, 2*t_in_timesteps + 1, {site}, {mean}*0.5*{IS_COARSE}))"
            )
        return f"_uniform({key}, {steps}*t_in_timesteps, {site})"

    return draw


class _Locating(Stepping):
    def __init__(self, model: Neuron, frame: Frame, holds_draws: bool) -> None:
        if SPIKES in frame.record:
            frame = replace(frame, outputs={**frame.outputs, WHEN: ("_when", np.float32)})
        super().__init__(model, frame, itertools.count())
        self.holds_draws = holds_draws
        self.rates = {
            name: code_of(item)
            for name, item in self.equations.items()
            if name in self.equations.diff_eq_names
        }
        if model.reset:
            self.stored["_lag"], self.hidden["_lag"] = None, "0"
        self.condition = model.threshold or "False"
        self.pushes: States = {}  # from the lowered threshold to the model's own

    def take_input(self, step: FusedCode) -> None:
        """The step gets the input of its middle; a trace shows that of its start."""
        first, bare, self._shown = next(self.sites), step.fork(), step.fork()
        self._deliver(self._shown, itertools.count(first))
        step.assign("t", step.value("t + dt/2"))
        self._deliver(step, itertools.count(first))
        step.assign("t", "t")
        if self.model.reset:
            self._lower_threshold(step, bare)

    def _deliver(self, code: FusedCode, sites: Iterator[int], draw: Draw | None = None) -> None:
        fresh = draw or _shared_draws(sites)
        held = keyed_draws(sites, f"timestep(t, {HELD_FOR})") if self.holds_draws else fresh
        # Noise that is constant within a step has Stratonovich's meaning, as Brian2's does.
        noise = (f"{xi} = randn()/sqrt(dt)" for xi in sorted(self.equations.stochastic_variables))
        code.draw = fresh
        code.run(self.frame.before, clamps=self.clamps)
        code.draw = held
        code.run(self.latch)
        code.draw = fresh
        code.run("\n".join(noise))

    def _lower_threshold(self, step: FusedCode, bare: FusedCode) -> None:
        """Where white noise moves the two sides of a threshold that is one inequality."""
        if (margin := _margin(_tree(self.condition))) is None or self._is_chance:
            return

        def slopes(source: int | None) -> tuple[States, int]:
            """With one source of noise at its standard deviation, and the others silent."""
            sources = itertools.count()
            side = bare.fork({"not_refractory": "True"})
            self._deliver(
                side,
                itertools.count(),
                lambda name, _: str(float(name == "randn" and next(sources) == source)),
            )
            return {name: side.value(rate) for name, rate in self.rates.items()}, next(sources)

        calm, sources = slopes(None)
        kicks: list[tuple[States, str]] = []
        for source in range(sources):
            moves = {
                name: step.value(f"dt*({slope} - {calm[name]})")
                for name, slope in slopes(source)[0].items()
                if slope != calm[name]
            }
            moved = step.fork({name: f"{name} + {move}" for name, move in moves.items()})
            if (nearer := moved.value(margin)) != (level := step.value(margin)):
                kicks.append((moves, step.value(f"{nearer} - {level}")))
        if not kicks:
            return
        squares = " + ".join(f"{effect}**2" for _, effect in kicks)
        spread = step.value(f"abs({kicks[0][1]})" if len(kicks) == 1 else f"sqrt({squares})")
        self.condition = f"{margin} + {_UNSEEN_CROSSINGS}*{spread} > 0"
        for name in self.rates:
            if terms := [f"{moves[name]}*{effect}" for moves, effect in kicks if name in moves]:
                self.pushes[name] = (
                    f" + {_UNSEEN_CROSSINGS}*({' + '.join(terms)})/({spread} + 1e-300)"
                )

    @property
    def _is_chance(self) -> bool:
        return bool(get_identifiers(self.condition) & RANDOM.keys())

    def advance(self, step: FusedCode) -> str:
        model = self.model
        began = step.value("t - _lag" if model.reset else "t")
        length = step.value("dt + _lag" if model.reset else "dt")
        lagging = step.fork({"t": began})
        free = self._free_share(step, length)
        old = step.fork({"t": began})
        integrate = (
            self._runge_kutta if (model.method or DEFAULT_METHOD) in _TABLEAUS else self._own
        )
        states = integrate(old, length, free)
        new = step.fork(states | {"t": "t + dt"})
        self.record(step, self._shown.fork(self._caught_up(lagging, states, length)))

        spiked, share = new.value(self.condition), "1.0"
        held = "False" if self._is_chance else old.value(self.condition)
        if not self._is_chance:
            share = _share(_tree(self.condition), old, new)
        # A jump may cross the threshold and decay within the step, so its start counts too.
        # Compilers turn `and` and `or` into branches, which would keep the loop from vectorising.
        whole = f"floor({free})" if model.refractory else free
        spiked = step.value(f"_select({spiked}, {free}, 0.0) + _select({held}, {whole}, 0.0) > 0")
        if model.refractory is not None:
            share = step.value(f"_select({share} < 1 - {free}, 1 - {free}, {share})")
        when = step.value(f"{began} + {share}*{length}")
        step.assign("_when", step.value(f"({when} - t)/dt"))

        for name, value in states.items():
            crossing = f"{name} + ({share} + {_JUST_PAST})*({value} - {name})"
            crossing += self.pushes.get(name, "")
            chosen = f"_select({spiked}, {crossing}, {value})" if model.reset else value
            states[name] = step.value(chosen)
        for name, value in states.items():
            step.assign(name, value)
        if model.reset:
            step.run(f"_lag = _select({spiked}, clip(t + dt - {when}, 0.0, dt), 0.0)")
        step.assign("t", when)
        self.fire(step, spiked)
        step.assign("t", "t")
        return spiked

    def _caught_up(self, lagging: FusedCode, ends: States, length: str) -> States:
        """The state at the step's nominal start, on a parabola from the lagging one to the end."""
        states = {}
        for name, rate in self.rates.items() if self.model.reset else ():
            slope = lagging.value(rate)
            bend = f"({ends[name]} - {name} - {length}*{slope})*(_lag/{length})**2"
            states[name] = lagging.value(f"{name} + _lag*{slope} + {bend}")
        return states

    def _free_share(self, step: FusedCode, length: str) -> str:
        """The part of this step that lies after the refractory period."""
        if self.model.refractory is None:
            return "1.0"
        if self.release:
            step.run(f"not_refractory = {self.release}")
            return step.value("_select(not_refractory, 1.0, 0.0)")
        free = step.value(
            f"clip((t + dt - lastspike - ({self.model.refractory}))/{length}, 0.0, 1.0)"
        )
        step.run(f"not_refractory = {free} > 0")
        return free

    def _own(self, old: FusedCode, length: str, free: str) -> States:
        """By the update code that Brian2 makes for the model's method."""
        update = old.fork({"dt": length})
        update.run(_RESPONSIVE.sub(free, self.update_code()))
        return {name: update.value(name) for name in self.rates}

    def _runge_kutta(self, old: FusedCode, length: str, free: str) -> States:
        """Brian2's code for these would overflow where a stage leaps past an exponential spike."""
        nodes, weights = _TABLEAUS[self.model.method or DEFAULT_METHOD]
        rates = {name: _RESPONSIVE.sub(free, rate) for name, rate in self.rates.items()}
        used = get_identifiers(" ".join([*rates.values(), *self.subexpressions.values()]))
        is_guarded = self.model.reset and used & _EXPLOSIVE and not self._is_chance
        stage, slopes = old, [{name: old.value(rate) for name, rate in rates.items()}]
        for node in nodes:
            part = old.value(f"{node}*{length}")
            moved = {name: f"{name} + {part}*{slope}" for name, slope in slopes[-1].items()}
            earlier, stage = stage, old.fork(moved | {"t": f"t + {part}"})
            if is_guarded:
                leapt = old.value(
                    f"{stage.value(self.condition)} and not {old.value(self.condition)}"
                )
                stage = stage.fork(
                    {name: f"_select({leapt}, {earlier.value(name)}, {name})" for name in rates}
                )
            slopes.append({name: stage.value(rate) for name, rate in rates.items()})
        means = {
            name: " + ".join(f"{w!r}*{k[name]}" for w, k in zip(weights, slopes, strict=True) if w)
            for name in rates
        }
        return {name: old.value(f"{name} + {length}*({mean})") for name, mean in means.items()}


def _tree(condition: str) -> ast.expr:
    return ast.parse(condition, mode="eval").body


def _margin(node: ast.expr) -> str | None:
    """By how much an inequality holds."""
    match node:
        case (
            ast.Compare(left=high, ops=[ast.Gt() | ast.GtE()], comparators=[low])
            | ast.Compare(left=low, ops=[ast.Lt() | ast.LtE()], comparators=[high])
        ):
            return ast.unparse(ast.BinOp(high, ast.Sub(), low))
    return None


def _share(node: ast.expr, old: FusedCode, new: FusedCode) -> str:
    """The part of the step after which a condition holds: 0 if from the start, and 1 if never."""
    if isinstance(node, ast.BoolOp):
        sign = ">" if isinstance(node.op, ast.And) else "<"
        shares = (_share(part, old, new) for part in node.values)
        return reduce(lambda a, b: old.value(f"_select({a} {sign} {b}, {a}, {b})"), shares)
    if (margin := _margin(node)) is None:
        return old.value(f"_select({ast.unparse(node)}, 0.0, 1.0)")
    before, after = old.value(margin), new.value(margin)
    return old.value(f"clip({before}/clip({before} - {after}, -inf, -1e-300), 0.0, 1.0)")
