"""The RTL back end: the core as Verilog, its simulation and its synthesis."""
