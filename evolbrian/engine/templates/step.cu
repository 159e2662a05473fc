{# USES_VARIABLES { N } #}
{% extends 'launcher.cu' %}

{% block kernel %}
__global__ void __launch_bounds__(evolbrian::block_threads) _run_kernel_{{codeobj_name}}(
    %KERNEL_PARAMETERS%
    )
{
    using namespace brian;
    %KERNEL_CONSTANTS%
    {{kernel_lines|autoindent}}
    const size_t _window_idx = {{t_in_timesteps}} % {{window}};
    const int _vectorisation_idx = -1;
    {{scalar_code|autoindent}}

    // Each thread takes many neurons, so the scalar code and the atomics below cost little.
    unsigned long long _spikes = 0, _synapses = 0;
    const unsigned _end = {{_trials}}[0] * {{size}};
    for (unsigned _idx = evolbrian::thread_number(); _idx < _end; _idx += gridDim.x * evolbrian::block_threads) {
        const unsigned _trial_idx = _idx / {{size}};
        const int _neuron_idx = _idx % {{size}};
        const size_t _row_idx = _window_idx * N + _idx;
        {{typed_literals(vector_code|autoindent)}}
        {% if '_tally' in variables %}
        _spikes += _fired;
        {% endif %}
        {% if '_fan_out' in variables %}
        if (_fired) _synapses += {{_fan_out}}[_neuron_idx];
        {% endif %}
    }
    {% if '_tally' in variables %}
    int64_t* _entry = {{_tally}} + _window_idx * (_num_tally / {{window}}) + {{column}};
    evolbrian::add_from_warp(_entry, _spikes);
    {% endif %}
    {% if '_fan_out' in variables %}
    evolbrian::add_from_warp(_entry + 1, _synapses);
    {% endif %}
}
{% endblock %}

{% block kernel_call %}
    const int64_t _step = {{get_array_name(variables['t_in_timesteps'], access_data=False)}}[0];
    {% if only_at_start %}
    if (_step != 0) return;
    {% endif %}
    {% if '_tally' in variables %}
    if (_step % {{window}} == 0)
        CUDA_SAFE_CALL(cudaMemset2DAsync(dev{{get_array_name(variables['_tally'], access_data=False)}} + {{column}},
            8 * (_num_tally / {{window}}), 0, 2 * 8, {{window}}));
    {% endif %}
    _run_kernel_{{codeobj_name}}<<<evolbrian::striding_blocks(_N), evolbrian::block_threads>>>(
        %HOST_PARAMETERS%
    );
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
