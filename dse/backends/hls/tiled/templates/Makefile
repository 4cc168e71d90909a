# make csim      runs the network through the kernel in C, and checks every layer
# make weights   quantises the model, judges it against the floats, and writes build/weights.bin
# make synth     runs {{ 'Vitis HLS; for the unified tools add HLS="vitis-run --mode hls --tcl"' if tool == "vitis" else "Vivado HLS" }}
#
# PYTHON is an interpreter that has dse; by default the one that wrote this project.
# HLS_INCLUDE holds ap_int.h and hls_stream.h; by default those of hls4ml, if it is installed.
# Without them, or with HLS_INCLUDE=none, plain C++ types stand in.

CXXFLAGS ?= -O3
HLS ?= {{ tool }}_hls -f

# Paths reach the shell as variables, never as text, so any character in them is safe.
export PYTHON HLS_INCLUDE
export THIS_FILE := $(MAKEFILE_LIST)
ENTER = cd -- "$$(dirname -- "$${THIS_FILE\# }")" && mkdir -p build && \
    { [ -n "$$PYTHON" ] || { PYTHON=$$(cat .python 2>/dev/null) && [ -x "$$PYTHON" ]; } || PYTHON=python3; }

.PHONY: csim weights test-data testbench synth clean

csim: test-data testbench
	@$(ENTER) && build/testbench build

weights test-data:
	@$(ENTER) && "$$PYTHON" -m dse.backends.hls.tiled.data $@

testbench:
	@$(ENTER) && headers=$${HLS_INCLUDE:-$$("$$PYTHON" -m dse.backends.hls.vendor)} && \
	if [ "$$headers" = none ]; then set -- -DDSE_PLAIN_TYPES; else set -- -isystem "$$headers"; fi && \
	$(CXX) -std=c++14 -fno-strict-aliasing -DDSE_PROBE "$$@" $(CXXFLAGS) \
	    kernel/accelerator.cpp host/testbench.cpp -o build/testbench

synth:
	@$(ENTER) && $(HLS) build.tcl

clean:
	@$(ENTER) && rm -rf build
