"""The networks, rates, durations and neurons with which the Evol paper's runs are made."""

from dataclasses import dataclass
from typing import Any

from brian2 import Hz, ms
from evolbrian.analysis.study import Study

from evolbrian.classification import Classification
from evolbrian.model import Neuron
from evolbrian.neurons import IF, AdapEvol, Evol

ARCHITECTURES = {"dense": "Dense network", "conv": "Convolutional network"}
USUAL_RATE = 200

#: Milliseconds by input rate in Hz. The paper states none. Those of Fashion-MNIST are 1.5 to 2
#: times its longest matching time at each rate; MNIST is easier, and gets about half.
DURATIONS = {
    "fashion": {50: 600, 100: 450, 200: 300, 500: 150, 1000: 100},
    "mnist": {50: 300, 100: 225, 200: 150, 500: 75, 1000: 50},
}

#: What the figure `tuning` chooses on training images: Adap-Evol's `tau` at 200 Hz, which the
#: paper does not state, and the constant gain of the IF control.
TUNED: dict[str, dict[str, float]] = {
    "fashion-dense": {"tau_ms": 1600, "gain": 2},
    "fashion-conv": {"tau_ms": 1600, "gain": 2.8},
    "mnist-dense": {"tau_ms": 50, "gain": 2.8},
    "mnist-conv": {"tau_ms": 50, "gain": 2.8},
}
_DATA = {"fashion": ("fashion-mnist", "Fashion-MNIST"), "mnist": ("mnist", "MNIST")}


@dataclass(frozen=True)
class Task:
    """A bundled network with the images that it was trained for."""

    study: Study
    images: str
    architecture: str
    most_trials: int | None = None
    split: str = "test"

    @staticmethod
    def of_figures(study: Study, architecture: str) -> "Task":
        """The paper's figures use MNIST, whose images are not bundled."""
        return Task(study, "mnist" if study.full else "fashion", architecture)

    @property
    def name(self) -> str:
        return f"{self.images}-{self.architecture}"

    @property
    def data_name(self) -> str:
        return _DATA[self.images][1]

    @property
    def data(self) -> Any:
        return self.study.dataset(_DATA[self.images][0], self.split)

    @property
    def trials(self) -> int:
        return self.study.trials(self.data, self.most_trials)

    @property
    def durations(self) -> dict[int, int]:
        return DURATIONS[self.images]

    def tau_ms(self, rate: int) -> float:
        """In proportion to the trial, so that `1/eps` ends at the same gain at every rate."""
        return TUNED[self.name]["tau_ms"] * self.durations[rate] / self.durations[USUAL_RATE]

    def neurons(self, rate: int = USUAL_RATE) -> dict[str, Neuron]:
        """The paper's three models, under the rule of its authors' code."""
        return {
            "IF": IF(),
            "Evol": Evol(rule="released"),
            "Adap-Evol": AdapEvol(rule="released", tau=self.tau_ms(rate) * ms),
        }

    def run(self, neuron: Neuron, rate: int = USUAL_RATE, **options: Any) -> Classification:
        """`options` go to `classify`, and may replace the `network` too."""
        usual = {
            "network": self.study.network(self.name),
            "rate": rate * Hz,
            "duration": self.durations[rate] * ms,
            "trials": self.trials,
            "seed": self.study.seed,
        }
        return self.study.classify(data=self.data, neuron=neuron, **usual | options)

    def runs(self, neuron: Neuron, rate: int = USUAL_RATE, **options: Any) -> list[Classification]:
        """One for each seed."""
        return [self.run(neuron, rate, seed=seed, **options) for seed in self.study.seeds]

    def sample(self, seeds: list[int] | None = None) -> str:
        """The images and seeds, as a caption names them."""
        seeds = seeds or self.study.seeds
        share = "all" if self.trials == len(self.data) else "the first"
        noise = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"
        split = {"test": "test", "train": "training"}[self.split]
        return f"{self.data_name}, {share} {self.trials:,} {split} images, {noise}"

    def settings(self, *rates: int) -> dict[str, Any]:
        return {
            "data": _DATA[self.images][0],
            "split": self.split,
            "trials": self.trials,
            "duration_ms": {str(rate): self.durations[rate] for rate in rates},
            "adap_evol_tau_ms": {str(rate): self.tau_ms(rate) for rate in rates},
        }
