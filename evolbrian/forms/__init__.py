"""A model from any of the forms that users have it in: a name, a file, equations or a group."""

from evolbrian.forms.any_form import Model, Values, as_neuron, counting_spikes

__all__ = ["Model", "Values", "as_neuron", "counting_spikes"]
