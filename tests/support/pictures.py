"""Reads rowpipe's pictures back: it finds each frame, and gives the pixels inside."""

import numpy as np
from PIL import Image

INK, NAN_GREY, LINE_BLUE = (0x22, 0x22, 0x22), (0xBD, 0xBD, 0xBD), (0x1D, 0x5F, 0xA8)


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB")).astype("i2")


def where(pixels, colour):
    return (pixels == colour).all(axis=-1)


def frames(picture):
    """What each outlined rectangle holds, in reading order."""
    ink = where(picture, INK)
    corners = ink[:-12, :-12] & ~ink[1:-11, 1:-11]
    for step in range(1, 12):
        corners &= ink[step : step - 12, :-12] & ink[:-12, step : step - 12]
    found = []
    for y, x in np.argwhere(corners) + 1:
        height, width = ink[y:, x : x + 11].all(axis=1).argmax(), ink[y : y + 11, x:].all(axis=0).argmax()
        if min(height, width) >= 20 and ink[y + height, x : x + width].all():
            found.append(picture[y : y + height, x : x + width])
    return found


def panels(picture):
    return [frame for frame in frames(picture) if frame.shape[1] > 100]


def bars(picture):
    return [frame[::-1, 0] for frame in frames(picture) if frame.shape[1] < 100 < frame.shape[0]]


def places(picture):
    """Where on its colour bar, from 0 to 1, the middle column of a lone map lies."""
    (panel,), (bar,) = panels(picture), bars(picture)
    column = panel[:, panel.shape[1] // 2]
    return np.abs(column[:, None] - bar).sum(axis=-1).argmin(axis=1) / (len(bar) - 1)


def lightness(pixels):
    """CIE L*, which owes nothing to the colour space that the scale was made in."""
    encoded = pixels / 255
    light = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    return 116 * np.cbrt(light @ [0.2126, 0.7152, 0.0722]) - 16


def trace(panel):
    """The pixels of a line, which are bluer than the paper and the grid."""
    return panel[..., 2] - panel[..., 0] > (LINE_BLUE[2] - LINE_BLUE[0]) / 2
