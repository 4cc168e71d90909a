// Winograd F(4x4,3x3), 16 x 8 array, 32 x 32 tiles, 4 x 64-bit ports, for yolov4-tiny on zedboard.
// This header stands alone: include it in a kernel of your own.
#ifndef DSE_PRAGMAS_H
#define DSE_PRAGMAS_H

#define DSE_TN 16
#define DSE_TM 8
#define DSE_TR 32
#define DSE_TC 32
#define DSE_INPUT_DEPTH 1024
#define DSE_WEIGHT_DEPTH 512
#define DSE_PORTS 4
#define DSE_PORT_BITS 64
#define DSE_MAX_CANDIDATES 200
#define DSE_TP 1
#define DSE_FOLD_CHANNELS 3
#define DSE_BATCH 1
#define DSE_CORES 1
#define DSE_TILE 4
#define DSE_KERNEL 3
#define DSE_BITS 16
#define DSE_CLOCK_MHZ 142.857
#define DSE_II 1

// The largest convolution of the model, and the input that a TR x TC tile of it reads.
#define DSE_MAX_KERNEL 3
#define DSE_MAX_STRIDE 2
#define DSE_INPUT_ROWS 65
#define DSE_INPUT_COLUMNS 65

// The outer macro expands its argument, which a plain #pragma would not.
#define DSE_PRAGMA_TEXT(text) _Pragma(#text)
#ifdef DSE_NO_PRAGMAS  // directives.tcl or hls_config.cfg gives them instead
#define DSE_PRAGMA(text)
#else
#define DSE_PRAGMA(text) DSE_PRAGMA_TEXT(text)
#endif

// Each goes inside the loop or function that it governs; example/conv_tile.cpp shows where.
// In the loop over a tile's pixels:
#define DSE_PIPELINE DSE_PRAGMA(HLS PIPELINE II=1)
// In the loops over output channels and over input channels:
#define DSE_UNROLL_TM DSE_PRAGMA(HLS UNROLL factor=8)
#define DSE_UNROLL_TN DSE_PRAGMA(HLS UNROLL factor=16)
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
//   #pragma HLS PIPELINE II=1
//   #pragma HLS UNROLL factor=8
//   #pragma HLS UNROLL factor=16
//   #pragma HLS ARRAY_PARTITION variable=fm_in_buff complete dim=1
//   #pragma HLS INTERFACE m_axi port=inputs offset=slave bundle=gmem0

#endif
