# make csim      runs the network through the kernel in C, and checks every layer
# make weights   quantises the model, judges it against the floats, and writes build/weights.bin
# make bitstream after make synth, runs Vivado; board/Makefile has the drivers' targets
#
# HLS_INCLUDE holds ap_int.h and hls_stream.h; by default those of hls4ml, if it is installed.
# Without them, or with HLS_INCLUDE=none, plain C++ types stand in.

CXXFLAGS ?= -O3
export HLS_INCLUDE

.PHONY: csim weights test-data testbench bitstream clean

csim: test-data testbench
	@$(ENTER) && build/testbench build

weights test-data:
	@$(ENTER) && "$$PYTHON" -m dse.backends.hls.data $@

testbench:
	@$(ENTER) && headers=$${HLS_INCLUDE:-$$("$$PYTHON" -m dse.backends.hls.vendor)} && \
	if [ "$$headers" = none ]; then set -- -DDSE_PLAIN_TYPES; else set -- -isystem "$$headers"; fi && \
	$(CXX) -std=c++14 -fno-strict-aliasing -DDSE_PROBE "$$@" $(CXXFLAGS) \
	    kernel/accelerator.cpp bench/testbench.cpp -o build/testbench

bitstream:
	@$(ENTER) && $(MAKE) -C board bitstream

clean:
	@$(ENTER) && rm -rf build

{% include "synthesis.mk" %}

cosim: test-data
