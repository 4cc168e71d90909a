open_project -reset hls_project
set_top filter
add_files filter.cpp
open_solution -reset solution{{ " -flow_target vitis" if tool == "vitis" and result.platform.family.startswith("alveo") else "" }}
set_part {{ "{" ~ result.platform.chip.part | plain ~ "}" }}
create_clock -period {{ "%.3f" | format(1000 / design.clock_mhz) }}
csynth_design
export_design
exit
