"""Whole frame loops: stages that share a camera, cores, DMA and an accelerator."""
