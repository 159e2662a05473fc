"""The code object that reads each trial's prediction off the output layer."""

import numpy as np
from brian2 import NeuronGroup

from evolbrian.engine.population import HISTORY, Batch
from evolbrian.synapses.runner import TemplateRunner

LABELS = "control._labels"
PREDICTIONS = "control._predictions"  # after the latest step
CORRECT = "control._correct"  # for each step of the window, the trials that were right
NO_PREDICTION = -1


class Readout(TemplateRunner):
    """After each step: the class with the highest `score`, or none while all scores are zero."""

    template_package = __package__

    def __init__(self, batch: Batch, output: NeuronGroup, score: str) -> None:
        trials, self.window = batch.plan.batch, batch.plan.window
        self.classes = len(output) // trials
        widths = {"_labels": trials, "_predictions": trials, "_correct": self.window}
        for name, width in widths.items():
            batch.add_array(batch.control, name, width, np.int32)
        control = {name: (batch.control, name) for name in ("_trials", *widths)}
        super().__init__(
            output,
            "readout",
            {"_scores": (output, HISTORY if HISTORY in output.variables else score), **control},
            template_kwds={"window": self.window, "classes": self.classes},
            when="end",
            name="readout",
        )

    def run_numpy(self) -> None:
        scores = self.array("_scores").reshape(-1, self.classes)
        predictions = self.array("_predictions")
        predictions[:] = np.where(scores.any(axis=1), scores.argmax(axis=1), NO_PREDICTION)
        is_right = (predictions == self.array("_labels"))[: self.array("_trials")[0]]
        self.array("_correct")[self.timestep % self.window] = is_right.sum()
