# make synth     runs {{ "Vitis" if tool == "vitis" else "Vivado" }} HLS, and fails if the result is not the hardware that was predicted
# make cosim     then runs the test bench on that RTL
{% if tool == "vitis" %}
# For the unified tools, add HLS="vitis-run --mode hls --tcl".
{% endif %}
HLS ?= {{ tool }}_hls -f

{% include "python.mk" %}

.PHONY: synth cosim

synth cosim:
	@$(ENTER) && "$$PYTHON" -m dse.accuracy.synthesis $@ $(HLS)
