/* Where the driver finds the hardware. Your block design must agree. */
#ifndef DSE_DESIGN_H
#define DSE_DESIGN_H

/* Each unit's s_axi_control follows the one before. */
#define UNIT_BYTES {{ "0x%x" % unit_bytes }}
{% include "board/zynq.j2" %}

/* The frames that may exist at once, and the contiguous memory that they take. */
#ifndef FRAMES
#define FRAMES 2
#endif
#define SHARED_BYTES (FRAMES * (size_t){{ frame_bytes }})

#ifndef TIMEOUT_S
#define TIMEOUT_S {{ "%.3f" % timeout_s }}
#endif

#endif
