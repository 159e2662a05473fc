{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    int32_t _right = 0;
    for (int _trial = 0; _trial < {{_trials}}[0]; _trial++) {
        {{_predictions}}[_trial] = evolbrian::leading_class<{{classes}}>({{_scores}} + _trial * {{classes}});
        _right += {{_predictions}}[_trial] == {{_labels}}[_trial];
    }
    {{_correct}}[{{t_in_timesteps}} % {{window}}] = _right;
{% endblock %}
