# make board        builds ./board, the test bench for Linux on the Zynq; set CC and CXX to cross-compile
# make linux.dtbo   builds the overlay that loads dse.bit.bin and declares the registers and memory
FRAMES ?= 2
# The folder of xfilter_hw.h, which make synth writes.
REGISTERS ?= hls_project/solution/impl/ip/drivers/filter_v1_0/src

board: zynq.cpp bench.cpp linux.c $(wildcard *.h)
	@[ -f "$(REGISTERS)/xfilter_hw.h" ] || { echo "$(REGISTERS) has no xfilter_hw.h. Run make synth first."; exit 2; }
	mkdir -p build && $(CC) $(CFLAGS) -c linux.c -o build/linux.o
	$(CXX) -std=c++11 $(CXXFLAGS) -DFRAMES=$(FRAMES) -I"$(REGISTERS)" -o $@ zynq.cpp bench.cpp build/linux.o

linux.dtbo: linux.dtso
	sed "s/BUFFER_BYTES/$$(( $(FRAMES) * {{ frame_bytes }} ))/" $< | dtc -@ -I dts -O dtb -o $@
