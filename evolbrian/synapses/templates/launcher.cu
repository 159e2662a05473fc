{# USES_VARIABLES { N } #}
{# A code object whose `kernel_call` launches kernels from a header. #}
{% extends 'common_group.cu' %}
{% block kernel %}
{% endblock %}
{% block prepare_kernel %}
{% endblock %}
