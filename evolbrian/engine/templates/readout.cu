{# USES_VARIABLES { N } #}
{% extends 'launcher.cu' %}

{% block kernel %}
__global__ void _run_kernel_{{codeobj_name}}(
    %KERNEL_PARAMETERS%
    )
{
    %KERNEL_CONSTANTS%
    {{kernel_lines|autoindent}}
    const size_t _trial = evolbrian::thread_number();
    if (_trial < {{_trials}}[0])
        {{_predictions}}[{{t_in_timesteps}} % {{window}} * (N / {{classes}}) + _trial] =
            evolbrian::leading_class<{{classes}}>({{_scores}} + _trial * {{classes}});
}
{% endblock %}

{% block kernel_call %}
    _run_kernel_{{codeobj_name}}<<<evolbrian::blocks_for(_N / {{classes}}), evolbrian::block_threads>>>(
        %HOST_PARAMETERS%
    );
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
