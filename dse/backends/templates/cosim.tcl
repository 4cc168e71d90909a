# Runs the test bench on the RTL of the last synthesis: {{ tool }}_hls -f cosim.tcl
set here [file dirname [file normalize [info script]]]
set project [file join $here {{ project }}]
cd [file dirname $project]

open_project [file tail $project]
{% for source in bench %}
add_files -tb [file join $here {{ source }}] -cflags "-std={{ "c++14" if tool == "vitis" else "c++0x" }}"
{% endfor %}
open_solution {{ solution_name }}{{ " -flow_target " ~ flow_target if tool == "vitis" }}
{% if bench_arguments %}
# The tool runs the test bench in a folder of its own.
cosim_design -rtl verilog -argv "{% for path in bench_arguments %}[file join $here {{ path }}]{{ " " if not loop.last }}{% endfor %}"
{% else %}
cosim_design -rtl verilog
{% endif %}
exit
