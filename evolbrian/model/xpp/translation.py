"""The statements of an .ode file as the arguments of `Neuron`, with time in ms."""

import ast
import math
import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from evolbrian.errors import ModelError, unknown_name
from evolbrian.model.checks import check_name, parse_equations
from evolbrian.model.definition import Definition
from evolbrian.model.syntax import names_in
from evolbrian.model.values import UnknownAtStart, start_value
from evolbrian.model.xpp.formulas import Scope, filled, number, sized, substituted, translated
from evolbrian.model.xpp.statements import Event, Line, Statements, number_in, read_statements

_USUAL_DT = 0.05
_FIXED_STEP_METHODS = {"e": "euler", "m": "rk2", "r": "rk4"}  # by XPP's first letter
_RANDOM = {"rand", "randn"}


class Translation(NamedTuple):
    arguments: dict[str, Any]
    notes: list[str]


def translate(text: str, spellings: Iterable[str] = ()) -> Translation:
    """XPP ignores the case of names, so those in `spellings` are spelt as they are there."""
    translator = _Translator(read_statements(text), spellings)
    return Translation(translator.arguments(), list(dict.fromkeys(translator.notes)))


class _Reset(NamedTuple):
    """An event that fires when `level` rises to zero."""

    level: ast.expr
    changes: list[tuple[str, ast.expr]]

    def test(self, comparison: str) -> ast.expr:
        match self.level:
            case ast.BinOp(op=ast.Sub(), left=left, right=right):
                return filled(f"a {comparison} b", a=left, b=right)
        return filled(f"a {comparison} 0", a=self.level)

    @property
    def ends_itself(self) -> bool:
        """Whether it takes what crossed the level back, as the reset of a potential does."""
        crossed = names_in(self.level)
        return any(
            name not in names_in(value) or re.match(rf"{name} - ", ast.unparse(value))
            for name, value in self.changes
            if name in crossed
        )


class _Translator:
    def __init__(self, file: Statements, spellings: Iterable[str]) -> None:
        self.file, self.notes = file, list[str]()
        if not file.of_kind("state"):
            raise ModelError("there is no differential equation, such as x'=-x.")
        self.taken = {*file.declared, "t", "pi"}
        self.names = self._names({name.lower(): name for name in spellings})
        start = number_in(file.options["t0"], "t0") if "t0" in file.options else 0
        values: dict[str, ast.expr] = {key: ast.Name(name) for key, name in self.names.items()}
        values["t"] = filled("t/ms + start" if start else "t/ms", start=number(start))
        self.scope = Scope(
            {"pi": ast.Name("pi")} | values, file.of_kind("function"), self.notes.append
        )
        methods = (line.text for key, line in file.options.items() if key.startswith("meth"))
        self.method = next(methods, "rungekutta")[0].lower()

        self.noises = {self.names[key] for key in file.of_kind("noise")}
        self.parameters = self._numbers({k: d.line for k, d in file.of_kind("parameter").items()})
        self.fixed: dict[str, ast.expr] = {}
        self.unsteady: dict[str, ast.expr] = {}  # fixed variables with noise, to be written out
        self._add_fixed()
        self.lines: list[str] = []  # of the equations
        self.initial: dict[str, Any] = {}
        self.bounds: dict[str, tuple[str, str]] = {}

    def _names(self, spellings: dict[str, str]) -> dict[str, str]:
        names = {}
        for key, item in self.file.of_kind("state", "parameter", "fixed", "noise").items():
            if key == "t":
                raise item.line.error("t is the time, and cannot be declared.")
            name = spellings.get(key, item.name)
            # Another case is still the same name to those who know the file.
            forms = (name, item.name, name.capitalize(), name.upper(), name.lower())
            names[key] = next(filter(_is_allowed, forms), None) or self._new_name(name)
            if names[key] != name:
                self.notes.append(f"{name} is renamed {names[key]}, because Brian2 reserves it.")
        return names

    def _new_name(self, wanted: str) -> str:
        stem = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")
        stem = stem if re.match("[A-Za-z]", stem) and not stem.startswith("xi_") else f"x{stem}"
        forms = (f"{stem}_{k}" if k else stem for k in range(len(self.taken) + 2))
        name = next(n for n in forms if n.lower() not in self.taken and _is_allowed(n))
        self.taken.add(name.lower())
        return name

    def _numbers(self, lines: dict[str, Line]) -> dict[str, float]:
        return {self.names[key]: number_in(line, self.names[key]) for key, line in lines.items()}

    def _add_fixed(self) -> None:
        lines = {self.names[key]: item.line for key, item in self.file.of_kind("fixed").items()}
        trees = {name: translated(line, self.scope) for name, line in lines.items()}
        needs = {name: names_in(tree) & trees.keys() for name, tree in trees.items()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            name = error.args[1][0]
            raise lines[name].error(f"{name} depends on itself.") from None
        for name in order:
            tree = sized(substituted(trees[name], self.unsteady), lines[name])
            is_unsteady = names_in(tree) & (self.noises | _RANDOM)
            (self.unsteady if is_unsteady else self.fixed)[name] = tree

    def _formula(self, line: Line, allowed: set[str] | frozenset[str] = frozenset()) -> ast.expr:
        tree = sized(substituted(translated(line, self.scope), self.unsteady), line)
        for name in sorted(names_in(tree) & (self.noises | _RANDOM) - allowed):
            if name in _RANDOM:
                raise line.error("ran and normal are supported only in what a global assigns.")
            raise line.error(f"the noise {name} is supported only in differential equations.")
        return tree

    def _reads(self, tree: ast.expr) -> set[str]:
        """Its names, and those of the fixed variables in it."""
        found = names_in(tree)
        for name in reversed(self.fixed):
            found |= names_in(self.fixed[name]) if name in found else set()
        return found

    def arguments(self) -> dict[str, Any]:
        states = self.file.of_kind("state")
        for key, line in self.file.initial.items():
            if key not in states:
                known = [item.name for item in states.values()]
                raise line.error(unknown_name("variable to start", key, known))
        self.initial |= self._numbers(self.file.initial)
        resets = [reset for event in self.file.events if (reset := self._reset(event))]
        rates = {self.names[key]: item.line for key, item in states.items()}
        changed = {name: None for reset in resets for name, _ in reset.changes}
        moving = {*rates, *changed}
        self.lines[:0] = [self._equation(name, line, moving) for name, line in rates.items()]
        for name in (name for name in changed if name in self.parameters):
            self.lines.append(f"{name} : 1")
            self.initial[name] = self.parameters.pop(name)
        subexpressions = self.fixed | self._auxiliary()
        self.lines += [f"{name} = {ast.unparse(tree)} : 1" for name, tree in subexpressions.items()]
        arguments: dict[str, Any] = self._firing(resets)
        code = " ".join([*self.lines, *arguments.values(), *map(str, self.initial.values())])
        if unused := self.parameters.keys() - set(re.findall(r"\w+", code)):
            self.notes.append(f"No equation uses {', '.join(sorted(unused))}: left out.")
        return (
            arguments
            | self._hints()
            | {
                "equations": "\n".join(self.lines),
                "parameters": {n: value for n, value in self.parameters.items() if n not in unused},
                "initial": self.initial,
                "bounds": self.bounds,
            }
        )

    def _hints(self) -> dict[str, Any]:
        """XPP's step may be coarse, so `simulate` only samples at it, and finds its own."""
        given = self.file.options.get("dt")
        step = abs(number_in(given, "dt") if given else 0) or _USUAL_DT
        hints = {}
        if given and math.isclose(0.1 / step, round(0.1 / step)):
            hints["sample_dt"] = f"{step}*ms"
        if self.method in _FIXED_STEP_METHODS:
            hints["group_dt"] = f"{step}*ms"
            if not self.noises:
                hints["group_method"] = _FIXED_STEP_METHODS[self.method]
        return hints

    def _equation(self, name: str, line: Line, moving: set[str]) -> str:
        drift, noisy = _by_noise(self._formula(line, self.noises), self.noises, line)
        terms = [filled("rate/ms", rate=drift or number(0))]
        for noise, size in noisy.items():
            # Euler's method takes the size of the noise from the start of the step, after Ito.
            if self.method == "e" and self._reads(size) & (moving | {"t"}):
                held = self._new_name(f"{name}_{noise}_size")
                self.lines.append(f"{held} = {ast.unparse(size)} : 1 (constant over dt)")
                size = ast.Name(held)
            terms.append(filled(f"size*xi_{noise}/sqrt(ms)", size=size))
        return f"d{name}/dt = {' + '.join(map(ast.unparse, terms))} : 1"

    def _auxiliary(self) -> dict[str, ast.expr]:
        found = {}
        for item in self.file.auxiliary:
            tree = self._formula(item.line, self.noises | _RANDOM)
            if names_in(tree) & (self.noises | _RANDOM):
                self.notes.append(f"The auxiliary {item.name} is random: left out.")
            elif ast.unparse(tree) != self.names.get(item.name.lower()):
                cases = (item.name, item.name.capitalize(), item.name.upper(), item.name.lower())
                name = self._new_name(next(filter(_is_allowed, cases), item.name))
                if name != item.name:
                    self.notes.append(f"The auxiliary {item.name} is renamed {name}.")
                found[name] = tree
        return found

    def _reset(self, event: Event) -> _Reset | None:
        line, targets = event.condition, self.file.of_kind("state", "parameter")
        changes = []
        for name, formula in event.changes:
            if name.lower() in targets:
                changes.append((self.names[name.lower()], self._formula(formula, _RANDOM)))
            elif name.lower() not in ("out_put", "no_interp"):  # these steer XPP's output
                raise line.error(unknown_name("variable to assign", name, self.names.values()))
        if event.direction == 0:
            self._start_with(changes, line)
            return None
        level = self._formula(line)
        if event.direction < 0:
            is_difference = isinstance(level, ast.BinOp) and isinstance(level.op, ast.Sub)
            parts: Any = level
            level = (
                filled("a - b", a=parts.right, b=parts.left)
                if is_difference
                else filled("-a", a=level)
            )
        return _Reset(level, changes) if changes else None

    def _start_with(self, changes: list[tuple[str, ast.expr]], line: Line) -> None:
        """`global 0 t {...}` is how a file gives a start that is a formula."""
        if line.text.strip().lower() != "t" or any(name in self.parameters for name, _ in changes):
            raise line.error("global 0 is supported only to start variables, as global 0 t {...}.")
        states = [self.names[key] for key in self.file.of_kind("state")]
        for name, value in changes:
            starts = {state: filled(str(self.initial.get(state, 0))) for state in states}
            for fixed in reversed(self.fixed):
                value = sized(substituted(value, {fixed: self.fixed[fixed]}), line)
            self.initial[name] = ast.unparse(sized(substituted(value, starts), line))

    def _starts_below(self, reset: _Reset) -> bool:
        model = Definition()
        model.name, model.equations = "the model", parse_equations("\n".join(self.lines))
        model.states = tuple(model.equations.diff_eq_names | model.equations.parameter_names)
        vars(model).update(parameters=self.parameters, initial=self.initial)
        try:
            return bool(start_value(model, ast.unparse(reset.level)) < 0)
        except UnknownAtStart:
            return reset.ends_itself

    def _firing(self, resets: list[_Reset]) -> dict[str, str]:
        """XPP fires on a crossing, and Brian2 for as long as a condition holds."""
        if not resets:
            return {}
        are_below = [self._starts_below(reset) for reset in resets]
        if are_below == [True]:
            threshold = ast.unparse(resets[0].test(">="))
            once = {} if resets[0].ends_itself else {"refractory": threshold}
            return {
                "threshold": threshold,
                "reset": "\n".join(self._changes(resets[0], None)),
            } | once
        tests, opening, changes = [], [], []
        for reset, is_below in zip(resets, are_below, strict=True):
            tests.append(ast.unparse(reset.test(">=")))
            if not (is_below and reset.ends_itself):
                # Bounds are applied after each step, so this one remembers the side it ended on.
                armed, side = self._new_name("armed"), f"int({ast.unparse(reset.test('<'))})"
                self.lines.append(f"{armed} : 1")
                self.initial[armed], self.bounds[armed] = side, (side, side)
                tests[-1] += f" and {armed} > 0.5"
                changes.append(f"{armed} = 0")
            fired = self._new_name("fired") if len(resets) > 1 else None
            opening += [f"{fired} = int({tests[-1]})"] if fired else []
            changes += self._changes(reset, fired)
        threshold = " or ".join(f"({test})" for test in tests) if len(tests) > 1 else tests[0]
        return {"threshold": threshold, "reset": "\n".join([*opening, *changes])}

    def _changes(self, reset: _Reset, fired: str | None) -> list[str]:
        """One after another, with the fixed variables as they were before the first."""
        later = (names_in(value) & self.fixed.keys() for _, value in reset.changes[1:])
        copies = {name: self._new_name(f"{name}_before") for name in sorted(set().union(*later))}
        lines = [f"{copy} = {name}" for name, copy in copies.items()]
        for name, value in reset.changes:
            value = substituted(value, {name: ast.Name(copy) for name, copy in copies.items()})
            if fired:
                value = filled(f"{fired}*new + (1 - {fired})*old", new=value, old=ast.Name(name))
            lines.append(f"{name} = {ast.unparse(value)}")
        return lines


def _is_allowed(name: str) -> bool:
    try:
        check_name(name)
    except ModelError:
        return False
    return True


def _by_noise(
    tree: ast.expr, noises: set[str], line: Line
) -> tuple[ast.expr | None, dict[str, ast.expr]]:
    """The part with no noise, if there is one, and the factor of each noise."""

    def terms(node: ast.expr) -> dict[str, ast.expr]:
        if not names_in(node) & noises:
            return {"": node}
        match node:
            case ast.Name(id=name):
                return {name: number(1)}
            case ast.UnaryOp(op=op, operand=operand):
                return {key: ast.UnaryOp(op, part) for key, part in terms(operand).items()}
            case ast.BinOp(op=ast.Add() | ast.Sub() as op, left=left, right=right):
                total = terms(left)
                for key, part in terms(right).items():
                    total[key] = ast.BinOp(total.get(key, number(0)), op, part)
                return total
            case ast.BinOp(op=ast.Mult() | ast.Div() as op, left=left, right=right):
                if not names_in(right) & noises:
                    return {key: ast.BinOp(part, op, right) for key, part in terms(left).items()}
                if isinstance(op, ast.Mult) and not names_in(left) & noises:
                    return {key: ast.BinOp(left, op, part) for key, part in terms(right).items()}
        raise line.error("white noise must enter an equation linearly.")

    parts = terms(tree)
    return parts.pop("", None), parts
