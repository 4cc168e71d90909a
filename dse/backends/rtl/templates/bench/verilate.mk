# Verilates the core and links it with a C++ program. It runs in the folder that holds that program:
#
#     make -f verilate.mk VERILOG="..." MAIN=bench TARGET=bench
VERILATOR ?= verilator
OPT ?= -O1

ifndef IS_VERILATED
# Verilator's makefile refuses a folder with a space in its path, hence CURDIR.
all:
	@command -v $(VERILATOR) >/dev/null || { echo "Verilator is missing. {{ install }}"; exit 2; }
	$(VERILATOR) --cc -Wno-fatal -Wno-lint -Wno-style --x-assign fast --output-split 0 \
	    --top-module dse_core --Mdir . sharing.vlt $(VERILOG)
	@$(MAKE) -f verilate.mk IS_VERILATED=1 CURDIR=. linked
else
include Vdse_core.mk

# Verilator's headers take longer to compile than a small core does, so there are only two units.
linked: whole-core.o whole-runtime.o
	$(LINK) $(LDFLAGS) $(LINK_FLAGS) $^ $(LDLIBS) $(LIBS) -o $(TARGET)

whole-core.o: FORCE
	@printf '#include "%s.cpp"\n' $(VM_FAST) $(VM_SLOW) $(MAIN) > whole-core.cpp
	$(OBJCACHE) $(CXX) $(CXXFLAGS) $(CPPFLAGS) $(COMPILE_FLAGS) $(OPT) -c whole-core.cpp

whole-runtime.o: FORCE
	@printf '#include "%s.cpp"\n' $(VM_GLOBAL_FAST) $(VM_GLOBAL_SLOW) > whole-runtime.cpp
	$(OBJCACHE) $(CXX) $(CXXFLAGS) $(CPPFLAGS) $(COMPILE_FLAGS) -O0 -c whole-runtime.cpp

FORCE:
endif
