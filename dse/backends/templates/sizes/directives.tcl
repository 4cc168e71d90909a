# The pragmas of pragmas.h as directives, for a kernel compiled with -DDSE_NO_PRAGMAS.
# They name the function, loops and arrays of example/conv_tile.cpp: change those to your own.
set_directive_pipeline -II {{ ii }} conv_tile/columns
set_directive_unroll -factor {{ sizes.tm }} conv_tile/output_channels
set_directive_unroll -factor {{ sizes.tn }} conv_tile/input_channels
set_directive_array_partition -type complete -dim 1 conv_tile fm_in_buff
set_directive_array_partition -type complete -dim 1 conv_tile wt_buff
set_directive_array_partition -type complete -dim 2 conv_tile wt_buff
set_directive_array_partition -type complete -dim 1 conv_tile fm_out_buff
set_directive_interface -mode m_axi -offset slave -bundle gmem0 conv_tile inputs
set_directive_interface -mode m_axi -offset slave -bundle gmem1 conv_tile weights
set_directive_interface -mode m_axi -offset slave -bundle gmem2 conv_tile outputs
set_directive_interface -mode s_axilite -bundle control conv_tile return
