"""Write a tiny detector of red, green and blue spots, with pictures for it, into this folder.

Its weights are set by hand, and its output is laid out as YOLOv8's is. It lets the manual and the
tests go from an ONNX file to boxes without a download.
"""

from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw

# In the input's pixels.
SIDE, CELL, SPOT = 64, 8, 12
# The window of each cell, in pooled pixels of four.
WINDOW = 6

GRAPH = """<ir_version: 8, opset_import: ["": 13]>
    spots (float[1, 3, 64, 64] images) => (float[1, 7, 64] output0)
    <int64[3] box_rows = {1, 4, 64}, int64[3] score_rows = {1, 3, 64}> {
        excess = Conv(images, purity, dimness)
        colors = Relu(excess)
        pooled = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(colors)
        offsets = Conv<strides = [2, 2], pads = [2, 2, 2, 2]>(pooled, moments)
        logits = Conv<strides = [2, 2], pads = [2, 2, 2, 2]>(pooled, amounts, threshold)
        shifts = Reshape(offsets, box_rows)
        boxes = Add(shifts, cells)
        flat = Reshape(logits, score_rows)
        scores = Sigmoid(flat)
        output0 = Concat<axis = 1>(boxes, scores)
    }"""


def detector() -> onnx.ModelProto:
    """A cell scores the colour near its centre, and moves its box by that colour's first moment."""
    y, x = 4 * (np.indices((WINDOW, WINDOW)) - (WINDOW - 1) / 2)
    area = np.pi * (SPOT / 8) ** 2
    nearness = 1 - (x**2 + y**2) / 200
    rows, columns = CELL * (np.indices((SIDE // CELL,) * 2).reshape(2, -1) + 0.5)
    constants = {
        "purity": 1.25 * (2 * np.eye(3) - 1)[..., None, None],
        "dimness": np.full(3, -0.25),
        "moments": np.stack([x, y, 0 * x, 0 * y])[:, None].repeat(3, 1) / area,
        "amounts": np.eye(3)[..., None, None] * 20 * nearness / area,
        "threshold": np.full(3, -13.5),
        "cells": np.stack([columns, rows, *np.full((2, rows.size), SPOT + 2)])[None],
    }
    model = onnx.parser.parse_model(GRAPH)
    for name, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def picture(seed: int) -> Image.Image:
    """One spot of each colour, in a picture five times as wide as the input."""
    random, radius = np.random.default_rng(seed), 5 * SPOT / 2
    canvas = Image.new("RGB", (5 * SIDE, 200), "white")
    for place, color in enumerate(random.permutation(["red", "lime", "blue"])):
        x, y = 45 + 110 * place + random.integers(10), random.integers(40, 160)
        ImageDraw.Draw(canvas).ellipse((x - radius, y - radius, x + radius, y + radius), str(color))
    return canvas


if __name__ == "__main__":
    onnx.save(detector(), "spots.onnx")
    Path("samples").mkdir(exist_ok=True)
    for seed in range(1, 9):
        picture(seed).save(f"samples/{seed}.png")
    picture(0).save("photo.png")
    Path("labels.txt").write_text("red\ngreen\nblue\n")
