"""Read a picture into a model's input, and draw on it what the model found."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps, UnidentifiedImageError

from dse.compiler.predictions import Box
from dse.compiler.preparation import Preparer
from dse.files.errors import InputError
from dse.graph.executor.functions import Array

MAX_PICTURE_PIXELS = 2**27
PICTURE_SUFFIXES = (
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)

Picture: TypeAlias = Path | Image.Image


def open_picture(source: Picture) -> Image.Image:
    """Return the picture upright, as its camera's orientation tag asks."""
    name = source if isinstance(source, Path) else "the picture"
    too_large = InputError(f"{name}: over the limit of {MAX_PICTURE_PIXELS:,} pixels. Shrink it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(source) if isinstance(source, Path) else source
            if picture.width * picture.height > MAX_PICTURE_PIXELS:
                raise too_large
            if picture.mode == "F":
                raise InputError(f"{name}: its pixels are floats. Save them with numpy.save.")
            return ImageOps.exif_transpose(picture)
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{name}: not a picture that dse reads, nor named .npy or .npz. Save it as PNG or JPEG."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or f"damaged ({error})"
        raise InputError(f"{name}: {reason}. Check the file.") from error


def picture_frame(picture: Image.Image, preparer: Preparer) -> Array:
    """Return the input's C x H x W values."""
    channels, height, width = preparer.shape
    place = preparer.place(picture.size)
    pixels = np.full((height, width, channels), preparer.bar_grey, np.float32)
    area, window = pixels, (0.0, 0.0, float(picture.width), float(picture.height))
    if preparer.resize == "letterbox":
        area = pixels[int(place.top) :, int(place.left) :][: int(place.height), : int(place.width)]
    else:
        window = preparer.to_picture((0, 0, width, height), picture.size)
    flat = _flattened(picture, "L" if preparer.colors == "grey" else "RGB", channels in (2, 4))
    resized = flat.resize(area.shape[1::-1], Image.Resampling.BILINEAR, window)
    values = np.atleast_3d(np.asarray(resized))
    if preparer.colors == "bgr" and values.shape[2] >= 3:
        values = values[..., [2, 1, 0, 3][:channels]]
    if channels in (2, 4) and values.shape[2] == 1:  # a deep picture is opaque
        values = np.dstack([values] * (channels - 1) + [np.full_like(values, 255)])
    elif channels == 4 and values.shape[2] == 2:
        values = values[..., [0, 0, 0, 1]]
    area[:] = values
    real = (pixels.astype(float) * preparer.scale - preparer.mean) / preparer.std
    real = np.rint(real) if preparer.rounds else real
    return np.asarray(real.transpose(2, 0, 1), np.float32)


def _flattened(picture: Image.Image, mode: str, keeps_alpha: bool = False) -> Image.Image:
    """Return the picture with white at 255. Unless alpha is kept, it is laid on white."""
    if picture.mode.startswith("I"):  # 16-bit grey, whose fractions a float keeps
        return Image.fromarray(np.asarray(picture, np.float32) / 257)
    if keeps_alpha:
        return picture.convert("RGBA").convert(f"{mode}A")
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert(mode)


def output_picture(values: Array, preparer: Preparer) -> Image.Image:
    """Return one or three channels as a picture, taking them to be on the input's scale.

    A result that stays within 0 to 1, such as a mask, has 1 as white.
    """
    pixels = np.nan_to_num(values.transpose(1, 2, 0).astype(float))
    fits_input = len(values) == preparer.shape.channels
    is_input_scale = fits_input and (any(preparer.mean) or preparer.scale != 1)
    if not is_input_scale and pixels.min() >= 0 and pixels.max() <= 1:
        pixels *= 255
    else:
        std, mean = (x if fits_input else np.mean(x) for x in (preparer.std, preparer.mean))
        pixels = (pixels * std + mean) / preparer.scale
    levels = np.rint(pixels).clip(0, 255).astype(np.uint8)
    levels = levels[..., ::-1] if preparer.colors == "bgr" else levels
    return Image.fromarray(levels[..., 0] if len(values) == 1 else levels)


def encoded(picture: Image.Image, suffix: str) -> bytes:
    """Return the picture's file in the format that the suffix names."""
    kind = Image.registered_extensions()[suffix.lower()]
    picture.save(data := io.BytesIO(), kind, compress_level=1, quality=95)
    return data.getvalue()


def drawn(picture: Image.Image, marks: Iterable[tuple[str, int, Box | None]]) -> Image.Image:
    """Return the picture with (text, class, box) marks; those with no box form a list."""
    canvas = _flattened(picture, "RGB").convert("RGB")
    pen, size = ImageDraw.Draw(canvas), max(12, min(canvas.size) // 32)
    font: Any = ImageFont.load_default(size)
    line_height = size * 5 // 4
    # The best comes last, so that it lies on top, and no box crosses a text.
    ordered = list(enumerate(marks))[::-1]
    for _, (_, index, box) in ordered:
        if box:
            pen.rectangle(box, outline=_color(index), width=max(1, size // 7))
    for row, (text, index, box) in ordered:
        width = pen.textlength(text := " ".join(text.split()), font) + 4
        left, top = 0.0, float(row * line_height)
        if box:
            left, top = max(0, min(box[0], canvas.width - width)), max(0, box[1] - line_height)
        pen.rectangle((left, top, left + width, top + line_height), _color(index))
        pen.text((left + 2, top), text, "black", font)
    return canvas


def _color(class_index: int) -> tuple[int, ...]:
    return ImageColor.getrgb(f"hsl({class_index * 137 % 360}, 90%, 65%)")  # the golden angle
