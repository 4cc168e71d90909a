# Stands in for Vivado: it prints each call as a line of tab-separated words, and keeps no rules.
# A test may first set `answers`, by property.
proc record {args} { puts [join $args \t] }

foreach command {
    add_files apply_bd_automation assign_bd_address connect_bd_intf_net connect_bd_net
    create_bd_cell create_bd_design create_project generate_target launch_runs make_wrapper open_run
    report_power report_timing_summary report_utilization save_bd_design set_property
    update_compile_order update_ip_catalog validate_bd_design wait_on_run
} { interp alias {} $command {} record $command }

foreach command {get_bd_addr_segs get_bd_addr_spaces get_bd_cells get_bd_intf_pins get_bd_pins get_files get_runs} {
    proc $command {args} { return [lindex $args end] }
}
proc current_project {} { return project }
proc current_fileset {} { return sources_1 }
proc get_ipdefs {all pattern} { return [string map {* 1.0} $pattern] }

proc get_board_parts {quiet latest pattern} {
    set boards {
        avnet.com:zedboard:part0:1.4 xilinx.com:kv260_som:part0:1.4 avnet.com:ultra96v2:part0:1.2
        digilentinc.com:zybo-z7-10:part0:1.2
    }
    return [lsearch -all -inline $boards $pattern]
}

proc get_property {name object} {
    if {[info exists ::answers($name)]} { return $::answers($name) }
    return [dict get [list PROGRESS 100% STATS.WNS 0.1 STATS.WHS 0.02 CONFIG.FREQ_HZ ${::clock_mhz}e6] $name]
}

proc wait_on_run {run} {
    foreach path {dse.runs/impl_1/dse_wrapper.bit dse.gen/sources_1/bd/dse/hw_handoff/dse.hwh} {
        file mkdir [file dirname vivado/$path]
        close [open vivado/$path w]
    }
}

proc write_hw_platform {args} { close [open [lindex $args end] w] }

array set answers $env(ANSWERS)
source [lindex $argv end]
