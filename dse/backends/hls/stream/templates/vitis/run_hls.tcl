open_project -reset hls_project
set_top filter
add_files filter.cpp
open_solution -reset solution{{ " -flow_target vitis" if tool == "vitis" and system == "alveo" else "" }}
set_part {{ "{" ~ result.platform.chip.part | plain ~ "}" }}
create_clock -period {{ "%.3f" | format(1000 / design.clock_mhz) }}
csynth_design
{% if tool == "vitis" and system == "alveo" %}
export_design -format xo -output [file join [pwd] hls_project filter.xo]
{% else %}
export_design
{% endif %}
exit
