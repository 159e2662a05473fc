"""Self-evolutionary and bifurcation spiking neurons on Brian2."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: importing Brian2 takes a second, which `evolbrian --help` must not pay.
_EXPORTS = {
    "errors": ["EvolbrianError"],
    "model": ["Neuron"],
    "neurons": [
        *("IF", "LIF", "Evol", "AdapEvol"),
        *("EigenLIF", "BifurcationCluster", "BifurcationNeuron", "spike_response"),
    ],
    "model.ports": ["extend"],
    "networks": ["Network", "Layer", "Dense", "Conv", "AveragePool", "MaxPool"],
    "conversion": ["load_network", "normalise", "to_nir"],
    "datasets": ["Dataset", "EventDataset", "load_dataset"],
    "synapses": ["build", "Layers"],
    "datasets.xor": ["delayed_xor"],
    "classification.xor": ["answer_xor"],
    "training.spiking": ["train"],
    "training.bsnn": ["train_bsnn"],
    "circuits.device": ["set_device"],
    "engine.cuda": ["set_cuda_device"],
    "simulating": ["simulate"],
    "simulation": [
        *("Constant", "Step", "Ramp", "Sine", "Noise", "Poisson", "Samples"),
    ],
    "simulation.grid": ["Points"],
    "simulation.stages": ["Stage"],
    "classification": ["classify", "Classification"],
    "results.functions": ["save_result", "to_neo", "to_pandas"],
    "loading": ["load_result"],
    "training.ann": ["train_ann"],
    "dynamics.stability": ["jacobian", "equilibria"],
    "dynamics.plane": ["phase_plane"],
    "dynamics.over_time": ["eigenvalues_over_time"],
    "dynamics.one_parameter": ["continuation"],
    "dynamics.cycles.attractor": ["limit_cycle"],
    "dynamics.cycles.phase": ["phase_response"],
    "dynamics.cycles.interaction": ["interaction"],
    "dynamics.fast_slow": ["fast_slow"],
    "dynamics.two_parameters": ["bifurcation_curves"],
    "dynamics.spiking": [
        *("fi_curve", "envelope", "interval_diagram"),
        *("reset_diagram", "regime_map", "set_point"),
    ],
    "model.model_text": ["save_model"],
    "simulation.bench_stimuli": ["Pulse", "Train", "Chirp", "Kick", "Clamp", "with_conductance"],
    "electrophysiology.recording": ["Recording"],
    "electrophysiology.readers": ["read_recording"],
    "electrophysiology.current_clamp": ["current_clamp", "passive_properties", "impedance"],
    "electrophysiology.firing": [
        *("rheobase", "strength_duration", "spike_features", "kick_response", "reliability"),
    ],
    "electrophysiology.voltage_clamp": [
        *("clamped", "voltage_clamp", "iv_curve", "activation_curve", "inactivation_curve"),
    ],
    "electrophysiology.characterise": ["characterise"],
    "electrophysiology.fit": ["fit"],
    "electrophysiology.homeostasis": ["homeostatic", "averaged_homeostasis"],
    "analysis.regenerate": ["figures"],
    "explorer": ["explore"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'evolbrian' has no attribute {name!r}")
    return getattr(import_module(f"evolbrian.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
