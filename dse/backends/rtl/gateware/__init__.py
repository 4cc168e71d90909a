"""The core in Amaranth. The files read as its block diagram."""
