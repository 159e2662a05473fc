"""The code object that reads each trial's prediction off the output layer."""

import numpy as np
from brian2 import NeuronGroup

from evolbrian.engine.population import Batch
from evolbrian.synapses.runner import TemplateRunner

PREDICTIONS = "control._predictions"
NO_PREDICTION = -1


class Readout(TemplateRunner):
    """After each step: the class with the highest `score`, or none while all scores are zero."""

    template_package = __package__

    def __init__(self, batch: Batch, output: NeuronGroup, score: str) -> None:
        self.window, self.classes = batch.plan.window, len(output) // batch.plan.batch
        batch.add_array(batch.control, "_predictions", batch.plan.batch, np.int32, self.window)
        control = {name: (batch.control, name) for name in ("_trials", "_predictions")}
        super().__init__(
            output,
            "readout",
            {"_scores": (output, score), **control},
            template_kwds={"window": self.window, "classes": self.classes},
            when="end",
            name="readout",
        )

    def run_numpy(self) -> None:
        scores = self.array("_scores").reshape(-1, self.classes)
        row = self.array("_predictions").reshape(self.window, -1)[self.timestep % self.window]
        row[:] = np.where(scores.any(axis=1), scores.argmax(axis=1), NO_PREDICTION)
