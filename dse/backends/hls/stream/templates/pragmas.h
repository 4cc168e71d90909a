// The sizes of: {{ design.summary | plain }}.
#ifndef DSE_PRAGMAS_H
#define DSE_PRAGMAS_H

#define PIXELS_PER_CLOCK {{ design.pixels_per_clock }}
#define COMPUTE_UNITS {{ design.compute_units }}
#define STRIPS {{ design.strips }}

#define FRAME_ROWS {{ filter.grid.height }}
// Rows are padded to whole words of PIXELS_PER_CLOCK pixels.
#define ROW_WORDS {{ kernel.row_words }}
// One call reads a band of rows, and keeps the results that did not need rows beyond it.
#define BAND_ROWS {{ kernel.band_rows }}
#define KEPT_ROWS {{ kernel.kept_rows }}
#define HALO_ROWS_ABOVE {{ filter.halo_rows[0] }}
#define BAND_WORDS {{ kernel.band_words }}
#define KEPT_WORDS {{ kernel.kept_words }}

// In words. A channel beside a longer branch must hold all that the branch is behind by.
{% for fifo in fifos %}
#define DEPTH_{{ fifo.name | upper }} {{ fifo.depth }}
{% endfor %}

#define PRAGMA_TEXT(text) _Pragma(#text)
// The second level expands the macros above.
#define PRAGMA(text) PRAGMA_TEXT(text)
{% if target == "vitis" %}
#define PIPELINED PRAGMA(HLS PIPELINE II={{ design.ii }})
#define UNROLLED PRAGMA(HLS UNROLL)
#define INLINED PRAGMA(HLS INLINE)
#define IN_REGISTERS(array) PRAGMA(HLS ARRAY_PARTITION variable=array complete dim=0)
#define AS_ONE_WORD(name) PRAGMA(HLS {{ "AGGREGATE" if tool == "vitis" else "DATA_PACK" }} variable=name)
{% else %}
#define PIPELINED PRAGMA(ii {{ design.ii }})
#define UNROLLED PRAGMA(unroll)
#define INLINED
{% endif %}

#endif
