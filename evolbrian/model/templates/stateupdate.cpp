{# USES_VARIABLES { N } #}
{# ALLOWS_SCALAR_WRITE #}
{% extends 'common_group.cpp' %}

{% block extra_headers %}
{% include 'uniform.h' %}

{% endblock %}

{% block maincode %}
    {% from 'uniform.jinja' import either_way with context %}
    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}

    {% call either_way() %}
    {{openmp_pragma('parallel-static') or 'EVOLBRIAN_INDEPENDENT'}}
    for (int _idx = 0; _idx < N; _idx++) {
        const size_t _vectorisation_idx = _idx;
        {{vector_code|autoindent}}
    }
    {% endcall %}
{% endblock %}
