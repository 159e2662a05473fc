"""Clusters: consecutive neurons, each of which reads the mean of a variable over the others."""

from typing import Any

import numpy as np
from brian2 import NeuronGroup, Synapses

from evolbrian.model.definition import Definition
from evolbrian.model.quantities import unit_name


def cluster_numbers(cluster_size: int, neurons: int, copies: int = 1) -> np.ndarray:
    """The cluster of each neuron. The last of each copy takes the remainder, and may be smaller."""
    within = np.arange(neurons) // cluster_size
    return (within + (within[-1] + 1) * np.arange(copies)[:, None]).ravel()


def mean_of_others(values: Any, cluster_size: int) -> Any:
    """For NumPy and JAX arrays of (trials, neurons). A neuron that is alone gets 0."""
    xp, (trials, neurons) = values.__array_namespace__(), values.shape
    whole = neurons // cluster_size * cluster_size
    means = []
    for part, members in ((values[:, :whole], cluster_size), (values[:, whole:], neurons - whole)):
        if part.size:
            clusters = part.reshape(trials, -1, members)
            if members == 2:  # a sum over so short an axis would not vectorise
                others = clusters[..., ::-1]
            else:
                others = clusters.sum(axis=2, keepdims=True) - clusters
            means.append((others / max(members - 1, 1)).reshape(part.shape))
    return xp.concatenate(means, axis=1)


def couple(neuron: Definition, cells: NeuronGroup, copies: int = 1) -> None:
    """Give the group stock Brian2 objects that keep its cluster means up to date."""
    if not neuron.cluster_means:
        return
    # Summing each cluster once and handing the sum back takes 2 n synapses at any size.
    cluster_of = cluster_numbers(neuron.cluster_size, len(cells) // copies, copies)
    totals, gathering, sharing = ["others : 1 (constant)"], [], []
    for number, (mean, variable) in enumerate(neuron.cluster_means.items()):
        total, unit = f"total_{number}", unit_name(neuron.dimensions(mean))
        totals.append(f"{total} : {unit}")
        gathering.append(f"{total}_post = {variable}_pre : {unit} (summed)")
        sharing.append(
            f"{mean}_post = ({total}_pre - {variable}_post)/others_pre : {unit} (summed)"
        )
    common: dict[str, Any] = {"clock": cells.clock, "namespace": {}}
    sums = NeuronGroup(
        int(cluster_of[-1]) + 1,
        "\n".join(totals),
        order=cells.order - 1,
        name=f"{cells.name}_clusters",
        **common,
    )
    sums.others = np.maximum(np.bincount(cluster_of) - 1, 1)
    gather = Synapses(cells, sums, "\n".join(gathering), name=f"{cells.name}_gather", **common)
    gather.connect(i=np.arange(len(cells)), j=cluster_of)
    share = Synapses(sums, cells, "\n".join(sharing), name=f"{cells.name}_share", **common)
    share.connect(i=cluster_of, j=np.arange(len(cells)))
    cells.contained_objects.extend([sums, gather, share])
