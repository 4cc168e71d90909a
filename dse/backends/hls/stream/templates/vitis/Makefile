# A folder that holds hls_stream.h.
HLS_INCLUDE ?= plain
CXXFLAGS ?= -O1

.PHONY: csim clean

csim:
	$(CXX) -std=c++11 $(CXXFLAGS) -isystem "$(HLS_INCLUDE)" -o csim filter.cpp driver.cpp bench.cpp
	./csim

clean:
	rm -rf csim board build hls_project
{% if system %}

{% include system ~ "/board.mk" %}
{% endif %}

{% include "synthesis.mk" %}
