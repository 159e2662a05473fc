{# USES_VARIABLES { N } #}
{% extends 'launcher.cu' %}

{% block kernel %}
{% from 'cluster_mean.jinja' import cluster_mean %}
__global__ void _run_kernel_{{codeobj_name}}(
    const size_t _threads,
    %KERNEL_PARAMETERS%
    )
{
    %KERNEL_CONSTANTS%
    {{kernel_lines|autoindent}}
    const size_t _thread = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (_thread >= _threads) return;
    const size_t _cluster = _thread % {{clusters}};
    const size_t _first = _thread / {{clusters}} * {{size}} + _cluster * {{members}};
    if (_cluster < {{size // members}}) {{cluster_mean(_values, _means, members)}}
    {% if size % members %}
    else {{cluster_mean(_values, _means, size % members)}}
    {% endif %}
}
{% endblock %}

{% block kernel_call %}
    const size_t _threads = size_t({{'evolbrian::stretch.trials' if is_fused else trials}}) * {{clusters}};
    _run_kernel_{{codeobj_name}}<<<(_threads + 255) / 256, 256>>>(
        _threads,
        %HOST_PARAMETERS%
    );
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
