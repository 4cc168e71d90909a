// {{ result.design.summary | plain }}, for {{ result.graph.name | plain }} on {{ result.platform.name | plain }}.
// This header stands alone: include it in a kernel of your own.
#ifndef DSE_PRAGMAS_H
#define DSE_PRAGMAS_H

{% for key, value in sizes.items() %}
#define DSE_{{ key | identifier | upper }} {{ value }}
{% endfor %}
#define DSE_BITS {{ result.design.precision.bits }}
#define DSE_CLOCK_MHZ {{ "%g" | format(result.design.clock_mhz) }}
{% if dialect in ("amd", "intel") %}
#define DSE_II {{ ii }}

// The largest convolution of the model, and the input that a TR x TC tile of it reads.
#define DSE_MAX_KERNEL {{ kernel }}
#define DSE_MAX_STRIDE {{ stride }}
#define DSE_INPUT_ROWS {{ (sizes.tr - 1) * stride + kernel }}
#define DSE_INPUT_COLUMNS {{ (sizes.tc - 1) * stride + kernel }}

// The outer macro expands its argument, which a plain #pragma would not.
#define DSE_PRAGMA_TEXT(text) _Pragma(#text)
{% endif %}
{% if dialect == "amd" %}
#ifdef DSE_NO_PRAGMAS  // directives.tcl or hls_config.cfg gives them instead
#define DSE_PRAGMA(text)
#else
#define DSE_PRAGMA(text) DSE_PRAGMA_TEXT(text)
#endif

// Each goes inside the loop or function that it governs; example/conv_tile.cpp shows where.
// In the loop over a tile's pixels:
#define DSE_PIPELINE DSE_PRAGMA(HLS PIPELINE II={{ ii }})
// In the loops over output channels and over input channels:
#define DSE_UNROLL_TM DSE_PRAGMA(HLS UNROLL factor={{ sizes.tm }})
#define DSE_UNROLL_TN DSE_PRAGMA(HLS UNROLL factor={{ sizes.tn }})
// For buffers declared as [TN][rows][columns], [TM][TN][K][K] and [TM][TR][TC]:
#define DSE_PARTITION_INPUTS(name) DSE_PRAGMA(HLS ARRAY_PARTITION variable=name complete dim=1)
#define DSE_PARTITION_WEIGHTS(name) \
    DSE_PRAGMA(HLS ARRAY_PARTITION variable=name complete dim=1) \
    DSE_PRAGMA(HLS ARRAY_PARTITION variable=name complete dim=2)
#define DSE_PARTITION_OUTPUTS(name) DSE_PRAGMA(HLS ARRAY_PARTITION variable=name complete dim=1)
// In the top function, for each pointer; then for each scalar, and for `return`:
#define DSE_INTERFACE_MEMORY(name, master) \
    DSE_PRAGMA(HLS INTERFACE m_axi port=name offset=slave bundle=master)
#define DSE_INTERFACE_CONTROL(name) DSE_PRAGMA(HLS INTERFACE s_axilite port=name bundle=control)

// Or paste plain lines, with your own names:
//   #pragma HLS PIPELINE II={{ ii }}
//   #pragma HLS UNROLL factor={{ sizes.tm }}
//   #pragma HLS UNROLL factor={{ sizes.tn }}
//   #pragma HLS ARRAY_PARTITION variable=fm_in_buff complete dim=1
//   #pragma HLS INTERFACE m_axi port=inputs offset=slave bundle=gmem0
{% elif dialect == "intel" %}
#define DSE_PRAGMA(text) DSE_PRAGMA_TEXT(text)

// Each goes on the line before its loop: over a tile's pixels, output channels, input channels.
#define DSE_PIPELINE DSE_PRAGMA(ii {{ ii }})
#define DSE_UNROLL_TM DSE_PRAGMA(unroll {{ sizes.tm }})
#define DSE_UNROLL_TN DSE_PRAGMA(unroll {{ sizes.tn }})
{% endif %}

#endif
