{% extends "dse.backends.hls.tiled:kernel/job.h" %}
{% block walks %}
    WINOGRAD,  // one position of a transformed tile at a time
{% endblock %}
