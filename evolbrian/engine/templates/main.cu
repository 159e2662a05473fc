{# Stands in for brian2cuda's main program. That mirrors every array on the host, and needs Thrust
   and cuRAND, which take most of a build. #}
typedef {{float_type}} randomNumber_t;
#include "prelude.h"

namespace brian {
{% for type, name, size in arrays %}
{{type}}* dev{{name}};
{% endfor %}
int64_t _array_{{clock}}_timestep[1];
double _array_{{clock}}_t[1], _array_{{clock}}_dt[1] = { {{dt}} };
}

{% for name in code_objects %}
namespace unit_{{name}} {
#include "code_objects/{{name}}.cu"
}
{% endfor %}

#include <fcntl.h>
#include "serve.h"

void advance(int64_t first, int64_t steps) {
    using namespace brian;
    unsigned trials;
    CUDA_SAFE_CALL(cudaMemcpy(&trials, dev{{trials}}, sizeof trials, cudaMemcpyDeviceToHost));
    for (int64_t step = first; step < first + steps; step += {{stretch}}) {
        evolbrian::stretch = {step, int(std::min<int64_t>({{stretch}}, first + steps - step)), trials, _array_{{clock}}_dt[0]};
        _array_{{clock}}_timestep[0] = step;
        _array_{{clock}}_t[0] = step * _array_{{clock}}_dt[0];
        {% for name in code_objects %}
        unit_{{name}}::_run_{{name}}();
        {% endfor %}
    }
}

int main() {
    using namespace brian;
    // With narrow pipes, the GPU would mostly wait for its input.
    for (FILE* stream : {stdin, evolbrian::replies}) fcntl(fileno(stream), F_SETPIPE_SZ, 1 << 20);
    evolbrian::prepare_device();
    {% for type, name, size in arrays %}
    evolbrian::allocate(dev{{name}}, {{size}});
    {% endfor %}
    evolbrian::serve(advance, {{ports}});
}
