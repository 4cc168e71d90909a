# `make sim` runs the files in verilog/ on a frame, and fails unless every layer's output matches.
VERILATOR ?= verilator
# Less optimisation builds sooner and simulates more slowly.
OPT ?= -O1
JOBS ?= 2
SOURCES := $(wildcard verilog/*.v)
BENCH := bench/bench.cpp bench/memory.h bench/verilate.mk bench/sharing.vlt

.PHONY: sim bitstream clean
.DELETE_ON_ERROR:

sim: build/bench program.json
	build/bench bench/board.txt bench/frames.txt bench/tensors.bin {{ image_name }}

build/bench: verilog $(SOURCES) $(BENCH)
	@mkdir -p build && cp $(BENCH) build
	$(MAKE) -s -j $(JOBS) -C build -f verilate.mk VERILATOR="$(VERILATOR)" OPT="$(OPT)" \
	    VERILOG="$(SOURCES:%=../%)" MAIN=bench TARGET=bench
	@touch $@

bitstream: program.json
	$(MAKE) -C board bitstream

clean:
	rm -rf build
{% if not has_data %}

{% include "python.mk" %}

# `make test-data` writes the test image, program.json, the bench's frame and board/model.bin.
DATA := {{ image_name }} bench/frames.txt bench/tensors.bin board/model.bin
.PHONY: test-data missing
test-data: program.json

program.json: $(if $(filter-out $(wildcard $(DATA)),$(DATA)),missing)
	@$(ENTER) && "$$PYTHON" -m dse.backends.rtl.data
{% endif %}
