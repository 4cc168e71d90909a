/* Where the driver finds the hardware. Your block design must agree. */
#ifndef DSE_DESIGN_H
#define DSE_DESIGN_H

/* Each unit's s_axi_control follows the one before. */
#define DSE_CONTROL_ADDRESS {{ "0x%08x" % zynq.control_address }}u
#define UNIT_BYTES {{ "0x%x" % unit_bytes }}
#define DSE_CONTROL_BYTES {{ "0x%x" % control_bytes }}
/* The address, mask and value of each field that sets the width of a port in use. */
#define DSE_PORT_WIDTHS { \
{% for field in zynq.widths(ports) %}
    {{ "{0x%08xu, 0x%x, 0x%x}" % field }}, \
{% endfor %}
}

/* The frames that may exist at once, and the contiguous memory that they take. */
#ifndef FRAMES
#define FRAMES 2
#endif
#define SHARED_BYTES (FRAMES * (size_t){{ frame_bytes }})

#ifndef TIMEOUT_S
#define TIMEOUT_S {{ "%.3f" % timeout_s }}
#endif

#endif
