"""What takes a core of either flow to a board: its block design, drivers and host layers."""
