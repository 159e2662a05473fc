{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    int32_t* _row = {{_predictions}} + {{t_in_timesteps}} % {{window}} * (N / {{classes}});
    for (int _trial = 0; _trial < {{_trials}}[0]; _trial++)
        _row[_trial] = evolbrian::leading_class<{{classes}}>({{_scores}} + _trial * {{classes}});
{% endblock %}
