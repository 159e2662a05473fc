{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block extra_headers %}
#include <algorithm>
#include <vector>
{% include 'aligned.h' %}

{% include 'vectors.h' %}

{% include 'halves.h' %}

{% include 'geometry.h' %}

{% include 'propagate.h' %}

{% endblock %}

{% block maincode %}
    {% from 'geometry.jinja' import geometry %}
    const int32_t* _spikes = {{get_array_name(variables['_source_spikespace'])}};
    int _count = _spikes[_num_source_spikespace - 1];
    {% if not in_order %}
    static std::vector<int32_t> _own;
    _own.clear();
    for (int _k = 0; _k < _count; _k++) {
        const int32_t _spike = _spikes[_k] - {{first_source}};
        if (_spike >= 0 && _spike < {{trials * wiring.inputs}}) _own.push_back(_spike);
    }
    std::sort(_own.begin(), _own.end());
    _spikes = _own.data();
    _count = _own.size();
    {% endif %}
    {% if '_burst' in variables %}
    static evolbrian::Buffer<int32_t> _repeated;
    size_t _total = 0;
    for (int _k = 0; _k < _count; _k++)
        for (int _copy = 0; _copy < {{_burst}}[_spikes[_k]]; _copy++) _repeated.reserve(_total + 1)[_total] = _spikes[_k], _total++;
    _spikes = _repeated.data;
    _count = _total;
    {% endif %}

    {% if wiring.kind == 'dense' %}
    {% set dense %}evolbrian::dense<{{wiring.inputs}}, {{wiring.outputs}}, {{wiring.tile}}, {{trials}}>{% endset %}

    // Weights are set once, before the first step.
    static const auto* const _narrow = evolbrian::narrowed({{_weights}}, _num_weights);
    if (_narrow) {{dense}}(_spikes, _count, _narrow, {{_target}});
    else {{dense}}(_spikes, _count, {{_weights}}, {{_target}});
    {% else %}
    typedef {{geometry(wiring)}} _Geometry;
    {% if wiring.kind == 'conv' %}
    evolbrian::conv<_Geometry>(_spikes, _count, {{_weights}}, {{_target}});
    {% elif wiring.kind == 'average' %}
    evolbrian::average_pool<_Geometry>(_spikes, _count, {{_weights}}, {{_target}});
    {% else %}
    if ({{t_in_timesteps}} == 0) {
        memset({{_counts}}, 0, _num_counts * sizeof(int32_t));
        memset({{_leaders}}, 0, _num_leaders * sizeof(int32_t));
    }
    evolbrian::max_pool<_Geometry>(_spikes, _count, {{_weights}}, {{_target}}, {{_counts}}, {{_leaders}});
    {% endif %}
    {% endif %}
{% endblock %}
