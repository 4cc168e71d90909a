# `make sim` runs the files in verilog/ on a frame, and fails unless every layer's output matches.
VERILATOR ?= verilator
# Less optimisation builds sooner and simulates more slowly.
OPT ?= -O1
JOBS ?= 2
SOURCES := $(wildcard verilog/*.v)

.PHONY: sim bitstream clean
.DELETE_ON_ERROR:

sim: build/bench
	build/bench bench/board.txt bench/frames.txt bench/tensors.bin {{ image_name }}

build/bench: verilog $(SOURCES) bench/bench.cpp bench/memory.h
	@command -v $(VERILATOR) >/dev/null || { echo "Verilator is missing. {{ install }}"; exit 2; }
	@mkdir -p build && cp bench/bench.cpp bench/memory.h build
	@# Verilator's makefile refuses a folder with a space in its path, though none is used here.
	cd build && $(VERILATOR) --cc --exe -Wno-fatal -Wno-lint -Wno-style --x-assign fast \
	    --output-split 0 --top-module dse_core --Mdir . -o bench $(SOURCES:%=../%) bench.cpp
	$(MAKE) -s -j $(JOBS) -C build -f Vdse_core.mk CURDIR=. OPT_FAST=$(OPT) OPT_GLOBAL=-O0
	@touch $@

bitstream:
	$(MAKE) -C board bitstream

clean:
	rm -rf build
