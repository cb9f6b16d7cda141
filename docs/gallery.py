"""Remakes the README's gallery, for `./dev gallery`. Each picture is cut from one that its recipe draws."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from support.cookbook import GALLERY_FOLDER, gallery, run_recipe
from support.pictures import panels, pixels_of
from support.programs import Daemon

SIZE = 200, 150
COLOURS = 64


def thumbnail(picture: Path) -> Image.Image:
    """Of the panel that has the most colours. A square one keeps its proportions, and loses its top and bottom."""
    panel = max(panels(pixels_of(picture)), key=lambda each: len(np.unique(each.reshape(-1, 3), axis=0)))
    cut = max(len(panel) - panel.shape[1] * SIZE[1] // SIZE[0], 0) // 2
    image = Image.fromarray(panel[cut : len(panel) - cut].astype(np.uint8))
    return image.resize(SIZE, Image.Resampling.LANCZOS).quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=4)


def main() -> None:
    GALLERY_FOLDER.mkdir(exist_ok=True)
    with Daemon() as daemon:
        for name, title in gallery().items():
            with tempfile.TemporaryDirectory() as folder:
                run_recipe(title, daemon, folder)
                thumbnail(Path(folder, name)).save(GALLERY_FOLDER / name, optimize=True)
            print(f"{name}: {(GALLERY_FOLDER / name).stat().st_size} bytes")


if __name__ == "__main__":
    main()
