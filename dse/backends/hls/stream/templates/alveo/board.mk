# make board     builds ./board, the test bench on the card; it needs XRT
# make filter.xclbin PLATFORM=name   links the kernel of make synth with v++
XILINX_XRT ?= /opt/xilinx/xrt
XRT_FLAGS ?= -I"$(XILINX_XRT)/include" -L"$(XILINX_XRT)/lib" -lxrt_coreutil -luuid

board: alveo.cpp bench.cpp $(wildcard *.h)
	$(CXX) -std=c++17 $(CXXFLAGS) -pthread -o $@ alveo.cpp bench.cpp $(XRT_FLAGS)

filter.xclbin: hls_project/filter.xo link.cfg
	@[ -n "$(PLATFORM)" ] || { echo "Give the card's shell as PLATFORM=name; platforminfo -l lists them."; exit 2; }
	v++ --link --target hw --platform "$(PLATFORM)" --config link.cfg --kernel_frequency {{ design.clock_mhz | int }} -o $@ $<

hls_project/filter.xo:
	@echo "{{ "Run make synth first." if tool == "vitis" else "A card takes a kernel from Vitis HLS. Emit again with --tool vitis." }}"; exit 2
