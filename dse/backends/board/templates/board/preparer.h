// How a picture becomes the input, if the model reads one: the fields of vision.h's Preparer.
{% if preparer %}
{{ "{" ~ braces(preparer.shape) }}, Preparer::{{ preparer.resize | upper }}, Preparer::{{ preparer.colors | upper }}, {{ preparer.scale }}, {{ braces(preparer.mean) }}, {{ braces(preparer.std) }}, {{ preparer.bar_grey }}, {{ preparer.rounds | lower ~ "}" }}
{% endif %}
