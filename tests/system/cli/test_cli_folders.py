"""Folders: patterns, files of several pages, and PNG and JPEG frames, which give what Pillow gives."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from support.files import read_with_notes, samples

STACK = samples((6, 37, 50))
BYTES = samples((3, 37, 50, 4), "u1")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scan").mkdir()
    return tmp_path / "scan"


def save_tiff(path, array, **options):
    tifffile.imwrite(path, array, photometric="minisblack", **options)


def test_a_pattern_chooses_files(files, folder):
    for name, frame in zip(["dark", "flat", "proj_1", "proj_2", "proj_10", "proj_11"], STACK, strict=True):
        save_tiff(folder / f"{name}.tif", frame)
    (folder / "proj_log.txt").write_text("no frame")
    files.assert_reads("scan#proj_*", STACK[2:])
    files.assert_reads("scan/#proj_?.tif", STACK[2:4])
    files.assert_reads("scan#[df]*.ti[f]", STACK[:2])
    files.assert_reads("scan#proj_*[::-2, 3]", STACK[:1:-2, 3])
    files.assert_reads("scan[1]", STACK[1])
    files.assert_refuses("scan#proj", "no file of scan matches 'proj'", "must match a whole name")
    files.assert_refuses("scan#*.txt", "is TIFF, PNG or JPEG")
    files.assert_refuses("scan#proj_*[1:x]", "[1:x] is not an index")
    files.assert_refuses("scan#proj_*[4]", "out of range")


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True, "truncate": True}], ids=str)
def test_files_of_several_pages_are_joined(files, folder, options):
    for name, pages in [("part1", STACK[:3]), ("part2", STACK[3]), ("part10", STACK[4:])]:
        save_tiff(folder / f"{name}.tif", pages, **options)
    files.assert_reads("scan", STACK, "--axis", "0")
    files.assert_reads("scan[1::2, 20:]", STACK[1::2, 20:])


def test_frames_behind_one_page_do_not_join_compressed_ones(files, folder):
    save_tiff(folder / "a.tif", STACK, imagej=True, truncate=True)
    save_tiff(folder / "b.tif", STACK, compression="zlib")
    files.assert_refuses("scan", "many frames behind one page")


def test_joined_hyperstacks_get_a_note(run, tmp_path, folder):
    for name in ["t1.tif", "t2.tif"]:
        save_tiff(folder / name, STACK.reshape(3, 2, 37, 50), imagej=True)
    array, (note,) = read_with_notes(run, tmp_path, "scan")
    assert array.shape == (12, 37, 50) and "all 12 pages lie along one axis" in note


@pytest.mark.parametrize(
    ("frames", "extension", "options"),
    [
        (STACK, "png", {}),
        (BYTES[..., 0], "PNG", {}),
        (BYTES[..., 0] > 127, "png", {}),
        (BYTES[..., :2], "png", {}),
        (BYTES, "png", {}),
        (BYTES[..., 0], "jpg", {}),
        (BYTES[..., :3], "jpeg", {"progressive": True}),
    ],
    ids=["16 bits", "8 bits", "1 bit", "grey and alpha", "RGBA", "grey JPEG", "RGB JPEG"],
)
def test_images_are_frames(files, folder, frames, extension, options):
    paths = [folder / f"f{8 + index}.{extension}" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(frame).save(path, **options)
    expected = np.stack([Image.open(path) for path in paths]) if extension[0] == "j" else frames
    files.assert_reads("scan", expected, "--axis", "0")
    files.assert_reads("scan[::-2, 5:]", expected[::-2, 5:])
    files.assert_reads("-", expected[1], input=paths[1].read_bytes())


def test_an_interlaced_png_of_16_bit_colour_is_whole(files, tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    image = samples((9, 11, 3)).astype(">u2")
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    lines = b"".join(b"\0" + line.tobytes() for y, x, down, across in passes for line in image[y::down, x::across])
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 11, 9, 16, 2, 0, 0, 1))
    content = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
    (tmp_path / "in.png").write_bytes(content)
    files.assert_reads("in.png", image)


@pytest.mark.parametrize("grey", [True, False])
def test_a_palette_is_applied(files, tmp_path, grey):
    indices, colours = BYTES[0, ..., 0], samples((256, 3), "u1")
    image = Image.fromarray(indices)
    image.putpalette((colours[:, [0, 0, 0]] if grey else colours).tobytes())
    image.save(tmp_path / "in.png", transparency=3)
    files.assert_reads("in.png", colours[indices, 0] if grey else colours[indices])


@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_a_bad_image_is_named(files, folder, extension):
    good, bad = folder / f"f0.{extension}", folder / f"f1.{extension}"
    Image.fromarray(BYTES[0, ..., 0]).save(good)
    whole = good.read_bytes()
    for content, cause in [(whole[:-200], "cut off"), (b"only some text", "damaged"), (b"", "")]:
        bad.write_bytes(content)
        files.assert_refuses("scan", f"scan/{bad.name} is {cause}")
    Image.fromarray(BYTES[0, 1:, :, 0]).save(bad)
    files.assert_refuses("scan", f"{bad.name} is u8 (36, 50), but scan/{good.name} is u8 (37, 50)")
    bad.write_bytes(whole)
    files.assert_refuses("scan", "--limit", flags=["--limit", 3000])


def test_a_folder_of_several_formats(files, folder):
    for name in ["a.png", "a.jpg"]:
        Image.fromarray(BYTES[0, ..., 0]).save(folder / name)
    files.assert_refuses("scan", "both PNG and JPEG", "#*.png")
    save_tiff(folder / "b.tif", STACK[0])
    files.assert_reads("scan", STACK[:1])
    files.assert_reads("scan#*.png", BYTES[:1, ..., 0])
