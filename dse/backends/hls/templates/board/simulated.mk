OPT ?= -O2

build/libsimulated.so: simulated.cpp simulated_core.h board.h design.h $(wildcard ../kernel/*) ../bench/plain_types.h
	@mkdir -p build
	$(CXX) -std=c++17 -shared -fPIC -fno-strict-aliasing -DDSE_PLAIN_TYPES $(OPT) simulated.cpp ../kernel/accelerator.cpp -o $@
