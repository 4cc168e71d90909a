CXXFLAGS ?= -O1
SOURCES = driver.cpp bench.cpp

.PHONY: csim clean

csim:
	$(CXX) -std=c++11 $(CXXFLAGS) -DCHANNELS_AS_BUFFERS -o csim $(SOURCES) -lOpenCL
	./csim

board: filter.aocx $(SOURCES)
	$(CXX) -std=c++11 $(CXXFLAGS) $$(aocl compile-config) -o $@ $(SOURCES) $$(aocl link-config)

filter.aocx: filter.cl pixels.h pragmas.h
	aoc -o $@ filter.cl

clean:
	rm -f csim board
