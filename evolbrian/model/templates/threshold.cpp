{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block extra_headers %}
{% include 'uniform.h' %}

{% endblock %}

{% block maincode %}
    {% from 'uniform.jinja' import either_way with context %}
    {% set events = get_array_name(eventspace_variable) %}
    const int _vectorisation_idx = -1;
    {{scalar_code|autoindent}}

    // Brian2's loop lists the spikes as it goes, and so cannot vectorise.
    static char _fired[N + 8];
    {% call either_way() %}
    EVOLBRIAN_INDEPENDENT
    for (int _idx = 0; _idx < N; _idx++) {
        const size_t _vectorisation_idx = _idx;
        {{vector_code|autoindent}}
        _fired[_idx] = _cond;
    }
    {% endcall %}

    int32_t _count = 0;
    for (int _first = 0; _first < N; _first += 8) {
        uint64_t _any;
        memcpy(&_any, _fired + _first, 8);
        if (!_any) continue;
        for (int _idx = _first; _idx < _first + 8 && _idx < N; _idx++) {
            {{events}}[_count] = _idx;
            _count += _fired[_idx];
        }
    }
    {{events}}[N] = _count;
    {% if _uses_refractory %}
    for (int _k = 0; _k < _count; _k++) {
        {{not_refractory}}[{{events}}[_k]] = false;
        {{lastspike}}[{{events}}[_k]] = {{t}};
    }
    {% endif %}
{% endblock %}

{% block after_code %}
    {{get_array_name(eventspace_variable)}}[N] = 0;
{% endblock %}
