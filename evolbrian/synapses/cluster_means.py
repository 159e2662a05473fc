"""The coupling of clusters as one pass over a layer, for all trials of a batch."""

from brian2 import NeuronGroup

from evolbrian.model import Neuron
from evolbrian.model.coupling import mean_of_others
from evolbrian.synapses.runner import TemplateRunner


class ClusterMean(TemplateRunner):
    """At the start of each step, sets `mean` from the other members of each cluster."""

    def __init__(self, group: NeuronGroup, neuron: Neuron, mean: str, trials: int) -> None:
        self.size = len(group) // trials
        self.members = min(neuron.cluster_size, self.size)
        super().__init__(
            group,
            "cluster_mean",
            {"_means": (group, mean), "_values": (group, neuron.cluster_means[mean])},
            template_kwds={
                "size": self.size,
                "members": self.members,
                "clusters": -(-self.size // self.members),
                "trials": trials,
                "is_fused": "_fired" in group.variables,  # then not all trials may be in use
            },
            when="groups",
            name=f"{group.name}_mean_{mean}",
        )

    def run_numpy(self) -> None:
        values = self.array("_values").reshape(-1, self.size)
        self.array("_means")[:] = mean_of_others(values, self.members).ravel()


def cluster_means(group: NeuronGroup, neuron: Neuron, trials: int) -> list[ClusterMean]:
    return [ClusterMean(group, neuron, mean, trials) for mean in neuron.cluster_means]
