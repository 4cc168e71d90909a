"""Sobel on a DE5-Net at the nine sizes of Almomany et al.: python -m dse.experiments.sobel_sizes"""

import pandas as pd

import dse
from dse.accuracy.validation.comparisons import SOBEL_SIZES, SobelFrame


def sizes_table() -> pd.DataFrame:
    """Return a row for each size: the paper's four versions, and the design that dse finds."""
    rows = {}
    for shape in SOBEL_SIZES:
        frame = SobelFrame.of(shape)
        found = dse.explore("sobel", "de5-net", engine="stream", input_shape=shape).best
        rows[f"{shape.height}x{shape.width}"] = {
            "cpu_ms": frame.cpu_ms("plain"),
            "cpu_o3_ms": frame.cpu_ms("-O3"),
            "naive_ms": frame.naive_kernel_ms + frame.copies_ms,
            "kernel_ms": frame.kernel_ms,
            "frame_ms": frame.frame_ms,
            "found_ms": found.latency_ms,
            "cpu_o3_mj": frame.cpu_mj("-O3"),
            "frame_mj": frame.energy_mj,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    print(sizes_table().to_string(float_format="{:.3f}".format))
