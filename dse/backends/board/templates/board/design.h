/* {{ result.graph.name | plain }} on {{ result.platform.name | plain }}: the hardware's figures, for C and C++. */
#ifndef DSE_DESIGN_H
#define DSE_DESIGN_H

#define DSE_MODEL_PATH "{{ model_path }}"
#define DSE_CLOCK_MHZ {{ design.clock_mhz | float }}
#define DSE_LANES {{ design.lanes }}
#define DSE_VALUE {{ "float" if design.is_float else "int%d_t" % design.bits }}
#define DSE_FINGERPRINT {{ fingerprint }}u
#define DSE_MAX_CANDIDATES {{ design.max_candidates }}
#define DSE_TIMEOUT_S {{ "%.3f" % timeout_s }}
/* The frames of a batch, and the batches that may be in flight. */
#define DSE_BATCH {{ design.batch }}
#define DSE_BATCHES {{ design.batches_in_flight }}
/* Each core's registers lie this far after those of the one before. */
#define DSE_CORES {{ design.cores }}
#define DSE_CORE_BYTES {{ "0x%x" % core_bytes }}

/* Byte offsets of a core's registers. DSE_CYCLES and DSE_STATUS_BUS_ERROR are 0 if it lacks them. */
{% set registers = core.registers %}
{% for name in ("start", "status", "entry", "steps", "saturations", "cycles") %}
#define DSE_{{ name | upper }} {{ "0x%02x" % registers[name] }}
{% endfor %}
#define DSE_FINGERPRINT_REGISTER {{ "0x%02x" % registers.fingerprint }}
#define DSE_BASES {{ braces(registers.bases) }}
#define DSE_STATUS_BUSY 1
#define DSE_STATUS_DONE 2
#define DSE_STATUS_BUS_ERROR {{ registers.bus_error_mask }}
{% if zynq %}

/* Where bitstream.tcl puts the registers. */
{% include "board/zynq.j2" %}
{% endif %}

#endif
