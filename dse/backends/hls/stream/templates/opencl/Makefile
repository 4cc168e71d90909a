CXXFLAGS ?= -O1
SOURCES = driver.cpp bench.cpp

.PHONY: csim clean

csim:
	$(CXX) -std=c++11 $(CXXFLAGS) -DCHANNELS_AS_BUFFERS -o csim $(SOURCES) -lOpenCL
	./csim

board: filter.aocx $(SOURCES) $(wildcard *.h)
	$(CXX) -std=c++11 $(CXXFLAGS) $$(aocl compile-config) -o $@ $(SOURCES) $$(aocl link-config)

{% if has_banks %}
# Without interleaving, each buffer lies in the bank that the driver names.
{% endif %}
filter.aocx: filter.cl pixels.h pragmas.h
	aoc {{ "-no-interleaving=default " if has_banks }}-o $@ filter.cl

clean:
	rm -f csim board
