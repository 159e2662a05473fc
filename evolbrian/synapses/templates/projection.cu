{# USES_VARIABLES { N } #}
{% extends 'launcher.cu' %}

{% block extra_headers %}
{% include 'geometry.h' %}

{% include 'gather.h' %}

{% endblock %}

{% block kernel_call %}
    {% from 'geometry.jinja' import geometry %}
    {% macro on_host(name) %}{{get_array_name(variables[name], access_data=False)}}{% endmacro %}
    {% set arrays %}dev{{on_host('_flags')}}, dev{{on_host('_weights')}}, dev{{on_host('_target')}}, _trials{% endset %}
    {% if '_source_spikespace' in variables %}
    {% set spikespace = on_host('_source_spikespace') %}
    evolbrian::spikes_to_flags<{{variables['_source_spikespace'].size - 1}}, {{first_source}}, {{trials * wiring.inputs}}>(
        dev{{spikespace}}[current_idx{{spikespace}}], dev{{on_host('_flags')}});
    const unsigned _trials = {{trials}};
    {% else %}
    const unsigned _trials = evolbrian::stretch.trials;
    {% endif %}

    {% if wiring.kind == 'dense' %}
    evolbrian::dense<{{wiring.inputs}}, {{wiring.outputs}}, {{wiring.tile}}>({{arrays}});
    {% else %}
    typedef {{geometry(wiring)}} _Geometry;
    {% if wiring.kind == 'conv' %}
    evolbrian::conv<_Geometry>({{arrays}});
    {% elif wiring.kind == 'average' %}
    evolbrian::average_pool<_Geometry>({{arrays}});
    {% else %}
    evolbrian::max_pool<_Geometry>(
        {{arrays}}, dev{{on_host('_counts')}}, dev{{on_host('_leaders')}}, {{on_host('t_in_timesteps')}}[0] == 0);
    {% endif %}
    {% endif %}
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
