{# USES_VARIABLES { N } #}
{% extends 'launcher.cu' %}

{% block kernel %}
// A thread for each trial and each step of the stretch.
__global__ void _run_kernel_{{codeobj_name}}(
    const int _steps,
    %KERNEL_PARAMETERS%
    )
{
    %KERNEL_CONSTANTS%
    {{kernel_lines|autoindent}}
    const unsigned _offset = blockIdx.x % _steps, _trial = blockIdx.x / _steps * blockDim.x + threadIdx.x;
    bool _is_right = false;
    if (_trial < {{_trials}}[0]) {
        const int _class = evolbrian::leading_class<{{classes}}>({{_scores}} + _offset * N + _trial * {{classes}});
        if (_offset == _steps - 1) {{_predictions}}[_trial] = _class;
        _is_right = _class == {{_labels}}[_trial];
    }
    const int _right = __popc(__ballot_sync(~0u, _is_right));
    if (evolbrian::lane() == 0 && _right) atomicAdd({{_correct}} + {{t_in_timesteps}} % {{window}} + _offset, _right);
}
{% endblock %}

{% block kernel_call %}
    if (evolbrian::stretch.first % {{window}} == 0)
        CUDA_SAFE_CALL(cudaMemsetAsync(dev{{get_array_name(variables['_correct'], access_data=False)}}, 0, 4 * {{window}}));
    const int _steps = evolbrian::stretch.steps;
    _run_kernel_{{codeobj_name}}<<<_steps * evolbrian::blocks_for(evolbrian::stretch.trials), evolbrian::block_threads>>>(
        _steps,
        %HOST_PARAMETERS%
    );
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
