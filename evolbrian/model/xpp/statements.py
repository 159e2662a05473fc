"""The lines of an .ode file, sorted by what they declare. Formulas stay text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from evolbrian.errors import ModelError
from evolbrian.model.syntax import plain_text

NAME = r"[A-Za-z_]\w*"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

_REFUSED = {
    "Markov chains": r"^m(arkov|ark|ar|a)?\s+\w+\s+\d",
    "tables": r"^t(ab\w*|a)?\s+\w+\s",
    "integral equations": r"^v(olt\w*|ol|o)?\s+\w+\s*=|\bint\s*(\[[^]]*\])?\s*\{",
    "delays": r"\b(delay|del_shft)\s*\(",
    "maps": r"^\w+\s*\(\s*t\s*\+\s*1\s*\)\s*=|^@.*\bmeth\w*\s*=\s*d",
    "algebraic equations": r"^0\s*=|^so(lve?|l)?\s+\w",
    "compiled libraries": r"^export\s*\{",
    "included files": r"^#include\b",
    "arrays": r"\[|^sp(ecial)?\s+\w|\bshift\s*\(|\)\s*of\s*\(",
}
# XPP knows a keyword by its first letters.
_KEYWORDS = {
    "parameter": r"p(ar\w*|a)?|n(um\w*|u)?",
    "initial": r"i(nit\w*|ni|n)?",
    "auxiliary": r"a(ux\w*|u)?",
    "noise": r"w(iener|einer|ien|ie|i)?",
    "event": r"g(lob\w*|lo|l)?",
    "ignored": r"b(ndry|dry|oundary|nd|d)?|set|only|options?",
}
_SETTING = re.compile(rf"({NAME})(?:\s*\(\s*0\s*\))?(?:\s*=\s*([^\s,;]*))?[\s,;]*", re.ASCII)
_RATE = re.compile(rf"(?:d({NAME})\s*/\s*dt|({NAME})\s*['\u2019])", re.ASCII | re.IGNORECASE)
_FUNCTION = re.compile(rf"({NAME})\s*\(\s*({NAME}(?:\s*,\s*{NAME})*)\s*\)", re.ASCII)
_EVENT = re.compile(r"([-+]?\s*\d+)\s*(?:\{([^{}]*)\}|([^{}]*?))\s*\{([^{}]*)\}")


class Line(NamedTuple):
    number: int
    text: str

    def error(self, message: str) -> ModelError:
        return ModelError(f"line {self.number}: {message}")


class Declaration(NamedTuple):
    kind: str  # "state", "parameter", "fixed", "function", "noise" or "auxiliary"
    name: str  # as it is spelt there
    line: Line  # with only the formula or the value as its text
    arguments: tuple[str, ...] = ()


class Event(NamedTuple):
    direction: int
    condition: Line
    changes: list[tuple[str, Line]]


@dataclass
class Statements:
    """Keys are in lower case, because XPP ignores it."""

    declared: dict[str, Declaration] = field(default_factory=dict)
    auxiliary: list[Declaration] = field(default_factory=list)
    initial: dict[str, Line] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    options: dict[str, Line] = field(default_factory=dict)

    def of_kind(self, *kinds: str) -> dict[str, Declaration]:
        return {key: item for key, item in self.declared.items() if item.kind in kinds}

    def declare(self, kind: str, name: str, line: Line, arguments: tuple[str, ...] = ()) -> None:
        if earlier := self.declared.get(name.lower()):
            raise line.error(
                f"{name} is already declared, as {earlier.name} in line {earlier.line.number}."
            )
        self.declared[name.lower()] = Declaration(kind, name, line, arguments)


def read_statements(text: str) -> Statements:
    found = Statements()
    for line in _lines(text):
        word, rest = re.match(r"(\w*)\s*(.*)", line.text, re.DOTALL).groups()  # type: ignore[union-attr]
        is_keyword = line.text != word + rest and rest[0] not in "='(/\u2019"
        kinds = (kind for kind, form in _KEYWORDS.items() if re.fullmatch(form, word.lower()))
        kind = next(kinds, None) if is_keyword else None
        if kind == "ignored" or (word.lower() in ("b", "bdry", "bndry") and "=" not in rest):
            continue
        for feature, pattern in _REFUSED.items():
            if re.search(pattern, line.text, re.IGNORECASE):
                raise line.error(f"{feature} are not supported: {line.text[:60]!r}.")
        if line.text.startswith("@"):
            pairs = re.findall(r"(\w+)\s*=\s*([^\s,]+)", line.text)
            found.options |= {key.lower(): line._replace(text=value) for key, value in pairs}
        elif kind:
            _add_keyword(found, kind, line._replace(text=rest))
        else:
            _add_definition(found, line)
    return found


def number_in(line: Line, name: str) -> float:
    if re.fullmatch(rf"[-+]?{NUMBER}", line.text, re.ASCII) and abs(float(line.text)) < 1e308:
        return float(line.text)
    raise line.error(
        f"{name} must be a plain number, not {line.text!r}. XPP would not work out a formula here."
    )


def _lines(text: str) -> Iterator[Line]:
    """Whole statements up to `done`, with the number of the line on which each begins."""
    begun: Line | None = None
    for number, raw in enumerate([*text.split("\n"), ""], start=1):
        raw = raw.strip()
        if not begun and re.match(r'"|%(?!\s*\[)|#(?!include\s+\S+$)', raw):
            continue
        # Within an integral, # is a convolution.
        code = raw if re.match(r"#include\s|[^#]*\bint\s*[\[{]", raw, re.I) else plain_text(raw)
        begun = Line(begun.number, begun.text + code) if begun else Line(number, code)
        if code.endswith("\\"):
            begun = begun._replace(text=begun.text[:-1])
            continue
        line, begun = begun._replace(text=begun.text.strip()), None
        if re.fullmatch(r"d(one|on|o)?|end|\x1a", line.text, re.IGNORECASE):
            return
        if line.text:
            yield line


def _add_keyword(found: Statements, kind: str, line: Line) -> None:
    if kind == "auxiliary":
        name, sign, formula = line.text.partition("=")
        if not sign or not name.strip():
            raise line.error("write an auxiliary quantity as aux name=formula.")
        found.auxiliary.append(Declaration(kind, name.strip(), line._replace(text=formula)))
    elif kind == "event":
        found.events.append(_event(line))
    else:
        for name, value in _settings(line):
            if kind == "initial":
                found.initial[name.lower()] = value
            else:
                found.declare(kind, name, value)


def _settings(line: Line) -> Iterator[tuple[str, Line]]:
    """Such as `a=1, b=2 c`. A name with no value is 0."""
    text, place = line.text.partition("%")[0].lstrip(", "), 0
    while place < len(text):
        if not (match := _SETTING.match(text, place)):
            raise line.error(f"expected name=number, but found {text[place:][:30]!r}.")
        value = line._replace(text="0" if match[2] is None else match[2])
        number_in(value, match[1])
        yield match[1], value
        place = match.end()


def _event(line: Line) -> Event:
    if not (match := _EVENT.fullmatch(line.text)):
        raise line.error("write an event as global 1 condition {name=formula; ...}.")
    changes = []
    for part in filter(str.strip, match[4].split(";")):
        name, sign, formula = part.partition("=")
        if not sign:
            raise line.error(f"expected name=formula, but found {part!r}.")
        changes.append((name.strip(), line._replace(text=formula)))
    if (direction := int("".join(match[1].split()))) not in (-1, 0, 1):
        raise line.error(f"the sign of an event is 1, -1 or 0, not {direction}.")
    return Event(direction, line._replace(text=match[2] or match[3] or ""), changes)


def _add_definition(found: Statements, line: Line) -> None:
    head, sign, formula = (part.strip() for part in line.text.partition("="))
    body = line._replace(text=formula)
    if sign and (match := _RATE.fullmatch(head)):
        found.declare("state", match[1] or match[2], body)
    elif sign and (match := re.fullmatch(rf"({NAME})\s*\(\s*0\s*\)", head, re.ASCII)):
        found.initial[match[1].lower()] = body._replace(text=formula.rstrip(",; "))
    elif sign and (match := _FUNCTION.fullmatch(head)):
        found.declare("function", match[1], body, tuple(re.findall(NAME, match[2].lower())))
    elif sign and (match := re.fullmatch(rf"!?\s*({NAME})", head, re.ASCII)):
        found.declare("fixed", match[1], body)
    else:
        raise line.error(f"{line.text[:60]!r} is no statement of XPP that evolbrian knows.")
