# A folder that holds hls_stream.h.
HLS_INCLUDE ?= plain
CXXFLAGS ?= -O1

.PHONY: csim synth clean

csim:
	$(CXX) -std=c++11 $(CXXFLAGS) -isystem "$(HLS_INCLUDE)" -o csim filter.cpp driver.cpp bench.cpp
	./csim

synth:
	{{ tool }}_hls -f run_hls.tcl

clean:
	rm -rf csim hls_project
