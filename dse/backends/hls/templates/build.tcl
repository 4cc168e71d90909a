# Synthesises the kernel and exports it as IP: {{ tool }}_hls -f build.tcl
set here [file dirname [file normalize [info script]]]
file mkdir [file join $here build]
cd [file join $here build]

open_project -reset hls
set_top accelerator
add_files ../kernel/accelerator.cpp -cflags "-std={{ "c++14" if tool == "vitis" else "c++0x" }}"
open_solution -reset solution{{ " -flow_target vivado" if tool == "vitis" }}
set_part {{ "{" ~ result.platform.chip.part | plain ~ "}" }}
create_clock -period {{ "%.3f" | format(1000 / design.clock_mhz) }}
{% if tool == "vitis" %}
# Only the loops that have a PIPELINE pragma were simulated as pipelined.
config_compile -pipeline_loops 0
{% else %}
config_interface -m_axi_addr64
{% endif %}
csynth_design
export_design -format ip_catalog
exit
