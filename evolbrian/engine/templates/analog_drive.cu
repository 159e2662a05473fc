{# USES_VARIABLES { N } #}
{% extends 'launcher.cu' %}

{% block kernel %}
{% from 'intake.jinja' import field %}
// A thread takes one neuron in several trials, which share each read of a weight.
__global__ void _run_kernel_{{codeobj_name}}(
    const evolbrian::Stretch _stretch,
    %KERNEL_PARAMETERS%
    )
{
    %KERNEL_CONSTANTS%
    const unsigned _thread = evolbrian::thread_number(), _neuron = _thread % {{size}};
    const unsigned _row = _stretch.first % {{rows}} + _thread / {{size}} % _stretch.steps;
    const unsigned _first = _thread / {{size}} / _stretch.steps * {{together}};
    if (_first >= _stretch.trials) return;
    const unsigned _trials = min({{together}}u, _stretch.trials - _first), _start = _row * (N / {{size}}) + _first;
    double _sums[{{together}}] = {};
    {% for wiring in wirings %}
    evolbrian::add_weighted<{{field(wiring)}}>(
        _sums, _trials, _neuron, {{_analog}} + size_t(_start) * {{wiring.inputs}}, {{get_array_name(variables['_weights_%d' % loop.index0])}});
    {% endfor %}
    for (unsigned _k = 0; _k < {{together}}; _k++)
        if (_k < _trials) {{_drive}}[size_t(_start + _k) * {{size}} + _neuron] = _sums[_k] + {{_base}}[_neuron];
}
{% endblock %}

{% block kernel_call %}
    evolbrian::Stretch _stretch = evolbrian::stretch;
    {% if is_steady %}
    if (_stretch.first != 0) return;
    _stretch.steps = 1;
    {% endif %}
    const size_t _threads = size_t((_stretch.trials + {{together - 1}}) / {{together}}) * _stretch.steps * {{size}};
    _run_kernel_{{codeobj_name}}<<<evolbrian::blocks_for(_threads), evolbrian::block_threads>>>(
        _stretch,
        %HOST_PARAMETERS%
    );
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
