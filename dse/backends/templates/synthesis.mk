# make synth     runs {{ "Vitis" if tool == "vitis" else "Vivado" }} HLS, and fails if the result is not the hardware that was predicted
# make cosim     then runs the test bench on that RTL
{% if tool == "vitis" %}
# For the unified tools, add HLS="vitis-run --mode hls --tcl".
{% endif %}
# PYTHON is an interpreter that has dse; by default the one that wrote this project.
HLS ?= {{ tool }}_hls -f

# Paths reach the shell as variables, never as text, so any character in them is safe.
export PYTHON
export THIS_FILE := $(MAKEFILE_LIST)
ENTER = cd -- "$$(dirname -- "$${THIS_FILE\# }")" && mkdir -p build && \
    { [ -n "$$PYTHON" ] || { PYTHON=$$(cat .python 2>/dev/null) && [ -x "$$PYTHON" ]; } || PYTHON=python3; }

.PHONY: synth cosim

synth cosim:
	@$(ENTER) && "$$PYTHON" -m dse.accuracy.synthesis $@ $(HLS)
