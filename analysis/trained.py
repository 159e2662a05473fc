"""A BSNN and its control, trained once and then found in the resume folder."""

from typing import Any

from evolbrian.analysis.study import Study, unavailable_on

from evolbrian.conversion import load_network
from evolbrian.errors import BackendError
from evolbrian.networks import Network

#: The word in a file's name, by model. The control has lambda = 0, and is otherwise the same.
MODELS = {"BSNN": "bsnn", "Static LIF": "control"}


def trained(study: Study, task: str, model: str, seed: int, *data: Any) -> Network:
    """`task` starts the file's name, and `data` goes to `train_bsnn`, with all its defaults."""
    path = study.resume and study.resume / "networks" / f"{task}-{MODELS[model]}-seed{seed}.npz"
    if path and path.exists():
        return load_network(path)
    with unavailable_on(BackendError):
        from evolbrian.training.bsnn import train_bsnn
    options: dict[str, Any] = {"seed": seed, "out": path, "progress": study.progress}
    return train_bsnn(*data, bifurcation=model == "BSNN", **options).network
