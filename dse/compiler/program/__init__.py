"""The compiler's output: a list of steps and the memory image that holds them."""
