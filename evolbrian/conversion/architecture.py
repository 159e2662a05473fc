"""Architecture strings, such as "28x28-12c5-2s-64c5-2s-10o"."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from evolbrian.errors import SettingError
from evolbrian.networks.windows import Shape

_NUMBER = r"[1-9]\d{0,8}"
_PATTERNS = {
    "conv": rf"(?P<outputs>{_NUMBER})c(?P<size>{_NUMBER}(x{_NUMBER})?)(?P<options>.*)",
    "average": rf"(?P<size>{_NUMBER}(x{_NUMBER})?)[sa](?P<options>|[sp].*)",
    "max": rf"(?P<size>{_NUMBER}(x{_NUMBER})?)m(?P<options>|[sp].*)",
    "dense": rf"(?P<outputs>{_NUMBER})[fo]?",
    "global": "gap",
    "bn": "bn",
    "relu": "relu",
}
_OPTION = re.compile(rf"(p)(same|\d{{1,9}})|([sdg])({_NUMBER})")
_OPTION_NAMES = {"s": "stride", "p": "padding", "d": "dilation", "g": "groups"}
_HELP = "Layers look like 12c5, 16c3s2p1, 2s (average), 2m (max), gap, bn, relu, 100 and 10o."


@dataclass(frozen=True)
class Stage:
    kind: str
    text: str
    outputs: int = 0
    size: Shape = ()
    options: dict[str, int | str] = field(default_factory=dict)
    name: str = ""  # of its arrays, if the string gives it

    @property
    def has_weights(self) -> bool:
        return self.kind in ("conv", "dense")


def parse_shape(text: str) -> Shape:
    """A shape such as "784", "28x28" or "3,32,32"."""
    lengths = re.split(r"\s*[x\u00d7*,]\s*", text.strip().strip("()[], ").lower())
    if not all(re.fullmatch(_NUMBER, length) for length in lengths):
        raise SettingError(f"{text!r} is not an input shape such as 784, 28x28 or 3x32x32.")
    return tuple(map(int, lengths))


def parse_architecture(text: str) -> tuple[Shape, list[Stage]]:
    """The input shape and the stages, with a ReLU after each hidden layer that names none."""
    # Strings that are copied from papers come with typographic dashes.
    first, *words = re.split(r"\s*[-\u2010-\u2015\u2212]\s*", text.strip())
    shape, stages = parse_shape(first), [_stage(word) for word in words]
    starts = [index for index, stage in enumerate(stages) if stage.has_weights]
    if not starts:
        raise SettingError(f"The architecture {text!r} has no layer with weights. {_HELP}")
    for start, stop in reversed(list(pairwise(starts))):
        kinds = [stage.kind for stage in stages[start:stop]]
        if "relu" in kinds:
            continue
        if "bn" in kinds:
            layer = stages[start].text
            raise SettingError(
                f"Say where the ReLU of {layer} stands: {layer}-bn-relu or {layer}-relu-bn."
            )
        stages.insert(start + 1, Stage("relu", "relu"))
    return shape, stages


def _stage(word: str) -> Stage:
    text, _, name = word.partition(":")
    text = text.lower().replace("\u00d7", "x")
    for kind, pattern in _PATTERNS.items():
        match = re.fullmatch(pattern, text)
        parts = match.groupdict() if match else {}
        if match and not _OPTION.sub("", parts.get("options", "")):
            pairs = (
                list(filter(None, found)) for found in _OPTION.findall(parts.get("options", ""))
            )
            options = {
                _OPTION_NAMES[letter]: value if value == "same" else int(value)
                for letter, value in pairs
            }
            if kind == "conv" or options.keys() <= {"stride", "padding"}:
                size = (parse_shape(parts["size"]) * 2)[:2] if "size" in parts else ()
                return Stage(kind, word, int(parts.get("outputs", 0)), size, options, name)
    raise SettingError(f"Cannot read {word!r} in the architecture. {_HELP}")
