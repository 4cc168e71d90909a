VERILATOR ?= verilator
OPT ?= -O1
VERILOG := $(wildcard ../verilog/*.v)
BENCH := $(addprefix ../bench/,bench.cpp memory.h verilate.mk sharing.vlt)

build/libsimulated.so: simulated.cpp simulated_core.h board.h design.h $(VERILOG) $(BENCH) ../bench/board.txt
	@mkdir -p build/core && cp simulated.cpp simulated_core.h board.h design.h $(BENCH) build/core
	@sed 's/.*/"& "/' ../bench/board.txt > build/core/board.inc
	@# One compiler builds this and the driver, whatever Verilator itself was built with.
	$(MAKE) -s -C build/core -f verilate.mk VERILATOR="$(VERILATOR)" OPT="$(OPT)" CXX="$(CXX)" LINK="$(CXX)" \
	    VERILOG="$(VERILOG:%=../../%)" MAIN=simulated TARGET=../libsimulated.so COMPILE_FLAGS=-fPIC LINK_FLAGS=-shared
	@touch $@

simulated bitstream: model.bin

model.bin:
	$(MAKE) -C .. test-data
