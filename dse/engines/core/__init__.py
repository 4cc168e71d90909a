"""The RTL core: its keys, its schedule and its size. `flow = "rtl"` selects it."""
