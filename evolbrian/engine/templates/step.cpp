{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    {% if only_at_start %}
    if ({{t_in_timesteps}} != 0) return;
    {% endif %}
    // What the compiler knows of this number spares it loops that would never run.
    const int _trials_in_use = ({{_trials}}[0] < N / {{size}} ? {{_trials}}[0] : N / {{size}}) & -{{granule}};
    const size_t _window_idx = {{t_in_timesteps}} % {{window}};
    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}

    {% if by_trial %}
    for (int _trial_idx = 0; _trial_idx < _trials_in_use; _trial_idx++)
    EVOLBRIAN_INDEPENDENT
    for (int _neuron_idx = 0; _neuron_idx < {{size}}; _neuron_idx++) {
        const size_t _idx = size_t(_trial_idx) * {{size}} + _neuron_idx;
    {% else %}
    const int _neuron_idx = 0;
    EVOLBRIAN_INDEPENDENT
    for (size_t _idx = 0; _idx < size_t(_trials_in_use) * {{size}}; _idx++) {
        const size_t _trial_idx = _idx;  // read only when a trial is one neuron
    {% endif %}
        const size_t _row_idx = _window_idx * N + _idx;
        {{typed_literals(vector_code|autoindent)}}
    }

    {% if '_tally' in variables %}
    const int _spikes = evolbrian::find_set({{_fired}}, _trials_in_use * {{size}}, {{_spikespace}});
    {{_spikespace}}[N] = _spikes;
    int64_t* _entry = {{_tally}} + _window_idx * (_num_tally / {{window}}) + {{column}};
    _entry[0] = _spikes;
    {% if '_fan_out' in variables %}
    int64_t _synapses = 0;
    for (int _k = 0; _k < _spikes; _k++) _synapses += {{_fan_out}}[unsigned({{_spikespace}}[_k]) % {{size}}];
    _entry[1] = _synapses;
    {% endif %}
    {% if '_burst' in variables %}
    for (int _k = 0; _k < _spikes; _k++) {
        const int64_t _more = int64_t({{_burst}}[{{_spikespace}}[_k]]) - 1;
        _entry[0] += _more;
        {% if '_fan_out' in variables %}
        _entry[1] += _more * {{_fan_out}}[unsigned({{_spikespace}}[_k]) % {{size}}];
        {% endif %}
    }
    {% endif %}
    {% endif %}
{% endblock %}
