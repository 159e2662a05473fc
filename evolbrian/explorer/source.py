"""A model with the text that defines it, and the line on which a mistake in that text lies."""

import re
import tempfile
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple, Self
from uuid import UUID, uuid4

from brian2 import NeuronGroup, Subgroup

from evolbrian.errors import DataError, EvolbrianError
from evolbrian.explorer.defaults import from_rest
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.model import Neuron
from evolbrian.model.model_file import MAX_BYTES
from evolbrian.model.model_text import model_text
from evolbrian.model.ports import Port, connect
from evolbrian.neurons.catalogue import MODEL_FOLDER
from evolbrian.storage import user_path


@dataclass(frozen=True)
class Source:
    """It equals only itself, and its copies in other processes."""

    neuron: Neuron = field(compare=False)
    text: str = field(compare=False)
    file_name: str  # its ending tells the format of the text
    _identity: UUID = field(default_factory=uuid4)
    _held: dict[tuple[str, ...], Neuron] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, model: Model, parameters: Values | None = None) -> Self:
        """Brian2's own objects may need `parameters` to be whole."""
        path = file_of(model)
        is_whole = path or isinstance(model, Neuron)
        neuron = as_neuron(model, None if is_whole else parameters)
        if path is None and isinstance(model, str):
            path = next((f for f in MODEL_FOLDER.iterdir() if f.stem == model.lower()), None)
        # A group holds a value for every variable, whether or not it was set.
        is_unset = isinstance(model, NeuronGroup | Subgroup) and not any(neuron.initial.values())
        started = from_rest(neuron) if is_unset or not neuron.initial else neuron
        if path is None:
            return cls(started, model_text(started), "model.toml")
        return cls(started, text_of(path.read_bytes()), path.name)

    @classmethod
    def read(cls, content: bytes, file_name: str) -> Self:
        """By way of a file, so that typed text passes the very checks that a file does."""
        if len(content) > MAX_BYTES:
            raise DataError("The model is larger than the limit of 1 MB.")
        given = Path(file_name)
        name = re.sub(r"[^\w -]", "_", given.stem)[:60] or "model"
        name += ".ode" if given.suffix.lower() == ".ode" else ".toml"
        with tempfile.TemporaryDirectory(prefix="evolbrian-") as folder:
            (path := Path(folder, name)).write_bytes(content)
            try:
                return cls.of(path)
            except EvolbrianError as error:
                text = str(error).replace(f"{path}: ", "").replace(str(path), name)
                raise type(error)(text) from None

    def holding(self, names: tuple[str, ...]) -> Neuron:
        """The model in which these state variables are parameters."""
        if names not in self._held:
            self._held[names] = connect(self.neuron, [Port(n, mode="hold") for n in names]).neuron
        return self._held[names]


def file_of(model: Model) -> Path | None:
    is_name = isinstance(model, Path) or (isinstance(model, str) and "=" not in model)
    return user_path(str(model)) if is_name and Path(str(model)).suffix else None


def text_of(content: bytes) -> str:
    return "\n".join(content.decode("utf-8-sig", errors="replace").splitlines()) + "\n"


class Mistake(NamedTuple):
    """Text that is no model."""

    text: str
    file_name: str
    message: str
    line: int  # from 1

    @classmethod
    def found(cls, text: str, file_name: str, error: EvolbrianError, good_text: str) -> Self:
        lines = text.splitlines() or [""]
        line = _blamed_line(str(error), lines, good_text.splitlines())
        return cls(text, file_name, str(error), min(max(line, 1), len(lines)))


def _blamed_line(message: str, lines: list[str], good_lines: list[str]) -> int:
    """The line that the message names or quotes most. Among equals, one that was just changed."""
    if numbered := re.search(r"\bline (\d+)", message.partition(" (at char")[0]):
        return int(numbered[1])
    if "end of document" in message:
        return len(lines)
    said = re.split(r" (?:Did you mean|Known:)", message)[0]
    heads = re.findall(r"(?:equation of|bound of|^|In the )\s?(\w+)", said)
    patterns = [rf"^\W*d?{head}(?:/dt|')?\s*[=:]" for head in heads]
    for _, quoted in re.findall(r"""(?<!\w)(['"])(.+?)\1""", said):
        patterns.append(r"(?<!\w)" + r"\s*".join(map(re.escape, quoted.split())) + r"(?!\w)")
    matcher = SequenceMatcher(None, good_lines[:2000], lines[:2000])
    kept = {b + k for _, b, size in matcher.get_matching_blocks() for k in range(size)}

    def blame(number: int) -> float:
        code = lines[number].partition("#")[0]
        hits = sum(bool(re.search(pattern, code)) for pattern in patterns)
        return hits + 0.5 * (number not in kept and bool(code.strip()))

    return max(range(len(lines)), key=blame) + 1
