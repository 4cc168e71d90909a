"""Turn a graph into the numbers and steps that an accelerator runs, whatever its back end."""
