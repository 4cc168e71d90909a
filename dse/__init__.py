"""Find, explain and emit the FPGA accelerator for a network and a board."""
