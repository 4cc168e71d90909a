"""Take a picture to boxes or classes on a PYNQ board, or test the board."""

import argparse
import sys
from pathlib import Path

from dse_driver import TIMING_HEADER, DriverError, Network, simulated_board
from PIL import Image, ImageDraw, ImageOps


def upright_rgb(path):
    """As `dse run` does, follow the camera's orientation tag and lay transparency on white."""
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode.startswith("I"):
        picture = picture.convert("I").point(lambda level: level * (1 / 257)).convert("L")
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def look(network, path, drawn_path, labels):
    picture = upright_rgb(path)
    found, pen = network.predict(picture), ImageDraw.Draw(picture)
    for row, (index, score, box) in enumerate(found):
        label = labels[index] if index < len(labels) else f"class {index}"
        print(f"{label}: {score:.4f}", *(["at", *(f"{x:.1f}" for x in box)] if box else ()))
        color, text = f"hsl({index * 137 % 360}, 90%, 65%)", f"{label}: {score:.0%}"
        corner = (box[0] + 2, max(0, box[1] - 12)) if box else (2, 12 * row)
        if box:
            pen.rectangle(box, outline=color, width=2)
        pen.rectangle((*corner, corner[0] + pen.textlength(text), corner[1] + 12), color)
        pen.text(corner, text, "black")
    if not found:
        print("Nothing was found.")
    if drawn_path:
        picture.save(drawn_path)


def self_test(network, table_path):
    row = network.self_test()
    print(f"PASS: every output matches\n{TIMING_HEADER}{row}", end="")
    if table_path:
        with Path(table_path).open("a", encoding="utf-8") as table:
            table.write(row if table.tell() else TIMING_HEADER + row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("picture", nargs="?")
    job.add_argument("--self-test", nargs="?", const="", metavar="TIMING.csv")
    parser.add_argument("drawn", nargs="?", help="a new file for the picture with its boxes")
    parser.add_argument("--labels", type=Path, help="one class's name on each line")
    parser.add_argument("--simulated", action="store_true", help="use what make simulated built")
    given = parser.parse_args()
    if given.drawn and Path(given.drawn).exists():
        sys.exit(f"{given.drawn}: it exists. Delete it, or choose another name.")
    try:
        labels = given.labels.read_text("utf-8-sig").splitlines() if given.labels else []
        network = Network(simulated_board() if given.simulated else None)
        if given.picture:
            look(network, given.picture, given.drawn, labels)
        else:
            self_test(network, given.self_test)
    except (DriverError, ImportError, OSError, ValueError) as error:
        sys.exit(f"dse: {error}")


if __name__ == "__main__":
    main()
