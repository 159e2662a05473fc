{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    {% from 'cluster_mean.jinja' import cluster_mean %}
    for (size_t _start = 0; _start < N; _start += {{size}}) {
        size_t _first = _start;
        for (int _cluster = 0; _cluster < {{size // members}}; _cluster++, _first += {{members}})
            {{cluster_mean(_values, _means, members)}}
        {% if size % members %}
        {{cluster_mean(_values, _means, size % members)}}
        {% endif %}
    }
{% endblock %}
