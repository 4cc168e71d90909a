# A folder that holds hls_stream.h. Without one, or with none, a plain queue stands in.
HEADERS = $(if $(filter-out none,$(HLS_INCLUDE)),$(HLS_INCLUDE),plain)
CXXFLAGS ?= -O1

.PHONY: csim clean

csim:
	$(CXX) -std=c++11 $(CXXFLAGS) -isystem "$(HEADERS)" -o csim filter.cpp driver.cpp bench.cpp
	./csim

clean:
	rm -rf csim board build hls_project
{% if system %}

{% include system ~ "/board.mk" %}
{% endif %}

{% include "synthesis.mk" %}
