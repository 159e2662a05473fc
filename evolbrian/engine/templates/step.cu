{# USES_VARIABLES { N } #}
{# Runs a stretch of steps, which may be a single one, with each neuron's variables in registers. #}
{% extends 'launcher.cu' %}

{% block kernel %}
{% from 'intake.jinja' import fill %}
{% macro array(name) %}{{get_array_name(variables[name])}}{% endmacro %}
{% set code = in_registers(scalar_code|autoindent, typed_literals(vector_code|autoindent), variables, intake.variables) %}
typedef evolbrian::Tile<{{size}}, {{intake.channels}}, {{intake.sites}}, {{intake.columns}}> _Tile;

__global__ void __launch_bounds__({{32 * intake.warps}}, {{4 if intake.columns > 1 else 1}}) _run_kernel_{{codeobj_name}}(
    const evolbrian::Stretch _stretch,
    %KERNEL_PARAMETERS%
    )
{
    using namespace brian;
    %KERNEL_CONSTANTS%
    {{kernel_lines|autoindent}}
    const int _vectorisation_idx = -1;
    const unsigned _first_row = _stretch.first % {{window}};

    // Each lane works out what all neurons share, for one of the steps.
    const int _offset = evolbrian::lane();
    {{code.scalar}}
    {% for type, name in code.by_step %}
    __shared__ {{type}} _at_{{name}}[evolbrian::warp_lanes];
    if (threadIdx.x < evolbrian::warp_lanes) _at_{{name}}[_offset] = {{name}};
    {% endfor %}
    {% if code.by_step %}
    __syncthreads();
    {% endif %}

    {% if intake.feeds %}
    __shared__ evolbrian::Inbox<_Tile, randomNumber_t> _all_inboxes[{{intake.warps}}][{{intake.variables|length}}];
    auto* _inboxes = _all_inboxes[threadIdx.x / evolbrian::warp_lanes];
    {% endif %}
    evolbrian::Tally _tally;
    const unsigned _warp = blockIdx.x * {{intake.warps}} + threadIdx.x / evolbrian::warp_lanes;
    for (unsigned _number = _warp; _number < _Tile::count(_stretch.trials); _number += gridDim.x * {{intake.warps}}) {
        const _Tile _tile(_number, _stretch.trials);
        {{fill(intake, array)}}
#pragma unroll 1
        for (int _first_item = 0; _first_item < _Tile::neurons; _first_item += evolbrian::warp_lanes) {
            const int _item = _first_item + evolbrian::lane(), _idx = _tile.neuron(_item);
            uint32_t _spiked_at = 0;
            if (_idx >= 0) {
                const unsigned _trial_idx = unsigned(_idx) / {{size}};
                const int _neuron_idx = unsigned(_idx) % {{size}};
                {% for register, place in code.loads.items() %}
                auto {{register}} = {{place}};
                {% endfor %}
                for (int _offset = 0; _offset < {{'_stretch.steps' if stretch > 1 else 1}}; _offset++) {
                    const size_t _window_idx = _first_row + _offset, _row_idx = _window_idx * N + _idx;
                    const size_t _stretch_idx = size_t(_offset) * N + _idx;
                    {% for type, name in code.by_step %}
                    const {{type}} {{name}} = _at_{{name}}[_offset];
                    {% endfor %}
                    {% for variable in intake.variables %}
                    _held{{array(variable)}} += _inboxes[{{loop.index0}}].at[_offset][_item];
                    {% endfor %}
                    {
                        {{code.vector}}
                        {% if '_tally' in variables %}
                        _spiked_at |= _fired << _offset;
                        {% endif %}
                    }
                }
                {% if '_tally' in variables %}
                _held{{_fired}} = _spiked_at;
                {% endif %}
                {% for register, place in code.stores.items() %}
                {{place}} = {{register}};
                {% endfor %}
            }
            {% if '_fan_out' in variables %}
            _tally.add(_spiked_at, [&](int _lane) { return {{_fan_out}}[unsigned(_tile.neuron(_first_item + _lane)) % {{size}}]; });
            {% elif '_tally' in variables %}
            _tally.add(_spiked_at);
            {% endif %}
        }
    }
    {% if '_tally' in variables %}
    _tally.report({{_tally}} + (_first_row + evolbrian::lane()) * (_num_tally / {{window}}) + {{column}});
    {% endif %}
}
{% endblock %}

{% block kernel_call %}
    {% from 'intake.jinja' import prepare %}
    {% macro array(name) %}dev{{get_array_name(variables[name], access_data=False)}}{% endmacro %}
    const evolbrian::Stretch _stretch = evolbrian::stretch;
    {% if only_at_start %}
    if (_stretch.first != 0) return;
    {% endif %}
    {% if '_tally' in variables %}
    if (_stretch.first % {{window}} == 0)
        CUDA_SAFE_CALL(cudaMemset2DAsync({{array('_tally')}} + {{column}}, 8 * (_num_tally / {{window}}), 0, 2 * 8, {{window}}));
    {% endif %}
    {{prepare(intake, array)}}
    static const unsigned _most = evolbrian::resident_blocks(_run_kernel_{{codeobj_name}}, {{32 * intake.warps}});
    const unsigned _blocks = min(_most, (_Tile::count(_stretch.trials) + {{intake.warps - 1}}) / {{intake.warps}});
    _run_kernel_{{codeobj_name}}<<<_blocks, {{32 * intake.warps}}>>>(
        _stretch,
        %HOST_PARAMETERS%
    );
    CUDA_CHECK_ERROR("{{codeobj_name}}");
{% endblock %}
