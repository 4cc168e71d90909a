VERILATOR ?= verilator
OPT ?= -O1
VERILOG := $(wildcard ../verilog/*.v)

build/libsimulated.so: simulated.cpp simulated_core.h board.h design.h $(VERILOG) $(wildcard ../bench/*.cpp ../bench/*.h) ../bench/board.txt
	@command -v $(VERILATOR) >/dev/null || { echo "Verilator is missing. {{ install }}"; exit 2; }
	@mkdir -p build/core && cp simulated.cpp simulated_core.h board.h design.h ../bench/*.cpp ../bench/*.h build/core
	@sed 's/.*/"& "/' ../bench/board.txt > build/core/board.inc
	@cd build/core && $(VERILATOR) --cc --exe -Wno-fatal -Wno-lint -Wno-style --x-assign fast --output-split 0 \
	    -CFLAGS -fPIC -LDFLAGS -shared --top-module dse_core --Mdir . -o ../libsimulated.so $(VERILOG:%=../../%) simulated.cpp
	@# One compiler builds this and the driver, whatever Verilator itself was built with.
	$(MAKE) -s -C build/core -f Vdse_core.mk CURDIR=. CXX="$(CXX)" LINK="$(CXX)" OPT_FAST=$(OPT) OPT_GLOBAL=-O0
	@touch $@
