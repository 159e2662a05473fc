"""How well each layer's spike rates follow the analog network's activations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from evolbrian.networks import Network
from evolbrian.synapses.wiring import to_shape

MAX_TRIALS = 100
MAX_COUNTS = 2**25
_POINTS = 1500  # of a layer's scatter plot
_SATURATED = 0.99  # spikes a step
_COLUMNS = {
    "correlation": ("Correlation", "{:.4f}"),
    "silent": ("Silent", "{:.1%}"),
    "ann_silent": ("ANN at 0", "{:.1%}"),
    "saturated": ("Saturated", "{:.2%}"),
}


def compare_layers(
    network: Network, values: np.ndarray, counts: np.ndarray, steps: int, per_step: float
) -> dict[str, xr.Variable]:
    """`counts` has the neurons of all layers side by side; the value 1 means `per_step` spikes."""
    names = [layer.name for layer in network.layers]
    chunks = list(network.activation_chunks(values))
    ends = np.cumsum([network.size(name) for name in names])
    generator, rows = np.random.default_rng(0), []
    for name, spikes in zip(names, np.split(counts, ends[:-1], axis=1), strict=True):
        expected = np.concatenate([chunk[name] for chunk in chunks]).clip(0).reshape(-1) * per_step
        found = to_shape(spikes, network.shapes[name]).reshape(-1) / steps
        active = np.flatnonzero((expected > 0) | (found > 0))
        shown = generator.choice(active if len(active) else 1, _POINTS)
        has_spread = np.ptp(expected) > 0 and np.ptp(found) > 0
        rows.append(
            {
                "correlation": np.corrcoef(expected, found)[0, 1] if has_spread else np.nan,
                "silent": np.mean(found == 0),
                "ann_silent": np.mean(expected == 0),
                "saturated": np.mean(found >= _SATURATED),
                "expected_spikes": expected[shown],
                "found_spikes": found[shown],
            }
        )
    return {
        key: xr.Variable(("compared", "point")[: 1 + np.ndim(first)], [row[key] for row in rows])
        for key, first in rows[0].items()
    } | {"compared": xr.Variable("compared", names)}


@dataclass(frozen=True, repr=False)
class LayerReport:
    """Shares are of all pairs of a neuron and a trial.

    A neuron is silent if it does not fire, and saturated if it fires on 99% of the steps.
    """

    data: xr.Dataset

    @property
    def layers(self) -> dict[str, dict[str, float | None]]:
        """The figures by layer. A correlation is None where either side never varies."""
        columns = {key: self.data[key].values.tolist() for key in _COLUMNS}
        return {
            name: {
                key: None if np.isnan(column[k]) else column[k] for key, column in columns.items()
            }
            for k, name in enumerate(self.data["compared"].values.tolist())
        }

    def table(self) -> list[list[str]]:
        rows = [["Layer", *(title for title, _ in _COLUMNS.values())]]
        for name, figures in self.layers.items():
            cells = (
                "none" if v is None else _COLUMNS[key][1].format(v) for key, v in figures.items()
            )
            rows.append([name, *cells])
        return rows

    def plot(self) -> Any:
        """A Matplotlib figure of each layer's rates against its activations."""
        import matplotlib.pyplot as plt

        rows = self.table()[1:]
        columns = min(len(rows), 4)
        lines = -(-len(rows) // columns)
        size = (max(2.7 * columns, 4), 2.7 * lines + 0.4)
        figure, axes = plt.subplots(
            lines, columns, figsize=size, layout="constrained", squeeze=False
        )
        points = zip(self.data["expected_spikes"], self.data["found_spikes"], strict=True)
        for ax, row, (expected, found) in zip(axes.flat, rows, points, strict=False):
            name, correlation, silent, _, saturated = row
            ax.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
            ax.scatter(expected, found, s=4, alpha=0.4, linewidths=0)
            ax.set_title(name, fontsize="medium", parse_math=False)
            note = f"r = {correlation}\nsilent {silent}\nsaturated {saturated}"
            ax.text(0.04, 0.96, note, transform=ax.transAxes, va="top", fontsize="small")
        for ax in axes.flat[len(rows) :]:
            ax.set_axis_off()
        figure.supxlabel("Analog activation (spikes a step)", fontsize="medium")
        figure.supylabel("Firing rate (spikes a step)", fontsize="medium")
        return figure

    def __repr__(self) -> str:
        rows = self.table()
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            name.ljust(width) + "".join(cell.rjust(13) for cell in cells) for name, *cells in rows
        )
