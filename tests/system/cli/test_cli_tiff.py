"""TIFF stacks and folders give what tifffile gives, and tifffile reads what rowpipe writes."""

import gzip
import io
import os
import resource
import struct
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image

from support.files import COPY, Files, read_with_notes, samples
from support.programs import TIMEOUT_S

STACK = samples((5, 37, 50))
GREY = {"photometric": "minisblack"}


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **({} if "imagej" in options else GREY | {"metadata": None}) | options)
    return file.getvalue()


def tiff_of_pages(*pages):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for array, options in pages:
            writer.write(array, metadata=None, **options)
    return file.getvalue()


def by_pillow(frames, **options):
    file, images = io.BytesIO(), [Image.fromarray(frame) for frame in frames]
    images[0].save(file, "TIFF", save_all=True, append_images=images[1:], **options)
    return file.getvalue()


def page_of(content, index):
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        return file.pages[index]


def with_tags(content, **values):
    file = io.BytesIO(content)
    with tifffile.TiffFile(file) as opened:
        for name, value in values.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def link_after(content, index):
    """Where a page keeps the offset of the next."""
    start = page_of(content, index).offset
    return start + 2 + 12 * struct.unpack_from("<H", content, start)[0]


def patched(content, at, patch):
    return content[:at] + patch + content[at + len(patch) :]


@pytest.mark.parametrize("code", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"])
def test_every_type_in_the_other_byte_order(files, code):
    stack = samples((2, 5, 7), code)
    for options in [{}, {"compression": "zlib"}]:
        files.assert_reads("-", stack, input=tiff(stack, byteorder=">", **options))


BYTES, FLOATS, RGB = samples(STACK.shape, "u1"), samples(STACK.shape, "f4"), samples((2, 9, 11, 3), "u1")
HYPERSTACK, PLANES = samples((2, 3, 2, 6, 7)), samples((2, 3, 20, 21))
THUMBNAIL = (BYTES[0, :4, :4], {"subfiletype": 1})
METAMORPH = [(33629, "2I", 5, (1,) * 10)]
GOOD_FILES = {
    "plain": (tiff(STACK), STACK),
    "strips": (tiff(STACK, rowsperstrip=8), STACK),
    "BigTIFF": (tiff(STACK, bigtiff=True, byteorder=">"), STACK),
    "tiles": (tiff(STACK, tile=(16, 32), byteorder=">"), STACK),
    "compressed tiles": (tiff(STACK, tile=(32, 16), compression="zlib", predictor=True), STACK),
    "compressed strips": (tiff(STACK, rowsperstrip=8, compression="zlib", predictor=True, byteorder=">"), STACK),
    "LZW": (by_pillow(FLOATS, compression="tiff_lzw"), FLOATS),
    "PackBits": (by_pillow(BYTES, compression="packbits"), BYTES),
    "one bit": (by_pillow(BYTES > 127), BYTES > 127),
    "gzipped": (gzip.compress(tiff(STACK)), STACK),
    "one page": (tiff(STACK[0]), STACK[0]),
    "partly compressed": (tiff_of_pages((STACK[0], {}), (STACK[1], {"compression": "zlib"})), STACK[:2]),
    "thumbnails": (tiff_of_pages(THUMBNAIL, (STACK[0], {}), THUMBNAIL, (STACK[1], {"tile": (16, 16)})), STACK[:2]),
    "a camera's own tags": (tiff(STACK, extratags=[(65001, "s", 0, "gain=2")]), STACK),
    "RGB": (tiff(RGB, photometric="rgb"), RGB),
    "planes": (tiff(PLANES, photometric="rgb", planarconfig="separate", rowsperstrip=7), PLANES),
    "tiled planes": (tiff(PLANES, photometric="rgb", planarconfig="separate", tile=(16, 16)), PLANES),
    "palette": (tiff(BYTES, photometric="palette", colormap=samples((3, 256))), BYTES),
    "tifffile's shape": (tiff(HYPERSTACK, metadata={}), HYPERSTACK),
    "tifffile's one directory": (tiff(STACK, metadata={}, truncate=True), STACK),
    "ImageJ": (tiff(STACK, imagej=True), STACK),
    "ImageJ's hyperstack": (tiff(HYPERSTACK, imagej=True), HYPERSTACK),
    "ImageJ's one directory": (tiff(STACK, imagej=True, truncate=True, byteorder=">"), STACK),
    "MetaMorph": (tiff(STACK[0], extratags=METAMORPH) + STACK[1:].tobytes(), STACK),
}


@pytest.mark.parametrize(("content", "expected"), GOOD_FILES.values(), ids=GOOD_FILES)
def test_reads(files, tmp_path, content, expected):
    (tmp_path / "stack.dat").write_bytes(content)
    files.assert_reads("stack.dat", expected, "--axis", "0")


def test_twelve_bits_are_unpacked(files):
    frame = samples((4, 5)) >> 4
    bits = np.unpackbits(frame.astype(">u2").view("u1")).reshape(4, 5, 16)[..., 4:]
    lines = np.packbits(bits.reshape(4, -1), axis=1)
    files.assert_reads("-", frame, input=with_tags(tiff(lines), ImageWidth=5, BitsPerSample=12))


def test_pieces_that_cross_strips_and_frames(rowpipe, start_daemon, tmp_path):
    files, stack = Files(rowpipe, start_daemon(engine_chunk="64KiB"), tmp_path), samples((7, 130, 301))
    for options in [{}, {"compression": "zlib", "rowsperstrip": 9}, {"tile": (112, 64)}]:
        (tmp_path / "stack.tif").write_bytes(tiff(stack, **options))
        for axis in [0, 2]:
            files.assert_reads("stack.tif", stack, "--axis", axis)


def test_an_uncompressed_stack_needs_no_spool(rowpipe, start_daemon, tmp_path):
    files, stack = Files(rowpipe, start_daemon(engine_chunk="64KiB"), tmp_path), samples((7, 130, 301))
    (tmp_path / "stack.tif").write_bytes(tiff(stack, rowsperstrip=9))
    done = files.run(COPY, "stack.tif", "--axis", "0", "-o", "out.npy", env={"TMPDIR": "/nowhere"})
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), stack)


PAGES = tiff_of_pages(*((frame, {}) for frame in STACK))
DEFLATED = tiff(STACK, compression="zlib")
IMAGEJ = tiff(STACK, imagej=True)
JPEG = by_pillow(BYTES[:1], compression="jpeg")
BAD_FILES = {
    "cut in the header": (PAGES[:6], "cut off at page 1"),
    "cut in the samples": (PAGES[:-1], "cut off at page 5"),
    "cut between pages": (PAGES[: page_of(PAGES, 3).offset], "cut off at page 4"),
    "cut in a link": (IMAGEJ[: link_after(IMAGEJ, 2) + 1], "cut off at page 3"),
    "a loop of pages": (patched(PAGES, link_after(PAGES, 2), PAGES[4:8]), "damaged at page 4"),
    "fewer pages than noted": (patched(IMAGEJ, link_after(IMAGEJ, 2), bytes(4)), "claims 5 frames, but holds 3"),
    "one directory, cut": (tiff(STACK, imagej=True, truncate=True)[:-1], "claims 5 frames, but holds 4"),
    "claims terabytes": (with_tags(PAGES, ImageWidth=2**30, ImageLength=999, RowsPerStrip=999), "at page 1: strip 1"),
    "expands to terabytes": (
        with_tags(tiff(STACK[0], compression="zlib"), ImageWidth=2**30, ImageLength=999, RowsPerStrip=999),
        "is compressed, and needs 2145336164352 bytes",
    ),
    "a missing strip": (with_tags(PAGES, StripOffsets=0), "strip 1 is missing"),
    "a damaged strip": (patched(DEFLATED, page_of(DEFLATED, 3).dataoffsets[0] + 99, bytes(9)), "damaged at page 4"),
    "a short JPEG": (with_tags(JPEG, StripByteCounts=200), "damaged at page 1"),
    "unequal sizes": (
        tiff_of_pages((STACK[0], {}), (STACK[1], {}), (STACK[2].T, {})),
        "page 3: it is u16 (50, 37), but page 1 is u16 (37, 50)",
    ),
    "unequal types": (tiff_of_pages((STACK[0], {}), (FLOATS[0], {})), "page 2: it is f32 (37, 50)"),
    "only a thumbnail": (tiff_of_pages(THUMBNAIL), "only thumbnails"),
    "24 bits": (with_tags(PAGES, BitsPerSample=24), "24-bit unsigned"),
    "YCbCr": (tiff(RGB, photometric="ycbcr", subsampling=(1, 1)), "YCbCr"),
    "a volume": (tiff(STACK, volumetric=True, tile=(16, 16, 16)), "volume"),
    "unknown compression": (with_tags(PAGES, Compression=34712), "compression scheme 34712"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_refuses(files, tmp_path, content, cause):
    (tmp_path / "bad.tif").write_bytes(content)
    files.assert_refuses("bad.tif", cause)


@pytest.mark.parametrize(
    ("axes", "shape", "note"),
    [
        (
            "TCYX",
            (3, 2, 4, 5),
            "all 6 pages lie along one axis, but by its OME metadata an image has T=3, Z=1 and C=2; "
            "#series1 is that image",
        ),
        ("TYX", (6, 4, 5), None),
        ("TYXS", (6, 4, 5, 3), None),
    ],
)
def test_ome_axes_that_are_joined_get_a_note(run, tmp_path, axes, shape, note):
    photometric = "rgb" if "S" in axes else "minisblack"
    tifffile.imwrite(tmp_path / "in", samples(shape), ome=True, photometric=photometric, metadata={"axes": axes})
    stack, notes = read_with_notes(run, tmp_path, "in")
    np.testing.assert_array_equal(stack, samples(shape).reshape(6, *shape[axes.index("Y") :]))
    assert notes == ([f"note: in: {note}"] if note else [])


@pytest.mark.parametrize("name", ["scan/1.tif", "scan"])
def test_imagej_s_calibration_gets_a_note_that_applies_it(run, tmp_path, name):
    signed = samples((4, 5), "i2")
    (tmp_path / "scan").mkdir()
    description = "ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0\nvunit=Gray Value"
    (tmp_path / "scan/1.tif").write_bytes(tiff(signed.view("u2") ^ 0x8000, description=description))
    stored, (note,) = read_with_notes(run, tmp_path, name)
    np.testing.assert_array_equal(stored.squeeze(), signed + 32768.0)
    calibrated, _ = read_with_notes(run, tmp_path, name, chain=note.split("'")[1])
    np.testing.assert_array_equal(calibrated.squeeze(), signed)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scan").mkdir()
    for name, frame in zip(["z0.tif", "z1.TIFF", "Z02.tif", "z10", "z011.tif"], STACK, strict=True):
        (tmp_path / "scan" / name).write_bytes(tiff(frame))
    return tmp_path / "scan"


def test_a_folder_is_read_in_natural_order_without_its_side_files(files, folder):
    for name in ["._z0.tif", ".DS_Store", "Thumbs.db", "metadata.txt"]:
        (folder / name).write_bytes(b"no frame")
    (folder / "z0.tif~").write_bytes(tiff(STACK[1]))
    (folder / "previews").mkdir()
    os.mkfifo(folder / "control")
    files.assert_reads("scan/", STACK, "--axis", "0")


@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"compression": "zlib"}])
def test_a_folder_may_mix_encodings(files, folder, options):
    (folder / "Z02.tif").write_bytes(tiff(STACK[2], **options))
    files.assert_reads("scan", STACK, "--axis", "0")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tiff(STACK[0, 1:]), "it is u16 (36, 50), but scan/z0.tif is u16 (37, 50)"),
        (b"", "cut off"),
        (b"some text", "damaged"),
    ],
    ids=["unequal", "empty", "no TIFF"],
)
def test_a_bad_frame_in_a_folder_is_named(files, folder, content, cause):
    (folder / "z3.tif").write_bytes(content)
    files.assert_refuses("scan", "scan/z3.tif", cause)


def test_a_folder_of_more_frames_than_descriptors(files, tmp_path):
    stack, blank = samples((1200, 2, 3)), tiff(np.zeros((2, 3), "u2"))
    (tmp_path / "scan").mkdir()
    for index, frame in enumerate(stack):
        (tmp_path / f"scan/z{index}.tif").write_bytes(blank[: -frame.nbytes] + frame.tobytes())
    files.assert_reads(
        "scan", stack, "--axis", "0", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    )


@pytest.mark.parametrize(
    ("shape", "code", "order"),
    [
        ((9,), "f4", "C"),
        ((300, 401), "f8", "F"),
        ((4, 5, 3), "f4", "C"),
        ((4, 5, 1), "f4", "F"),
        ((2, 1, 3, 5, 7), "f8", "F"),
    ],
)
def test_writes_float32_in_the_result_s_shape(files, tmp_path, shape, code, order):
    array = np.asarray(samples(shape, code), order=order)
    array.flat[:2] = np.nan, -np.inf
    np.save(tmp_path / "in.npy", array)
    assert files.run(COPY, "in.npy", "-o", "out.tif").returncode == 0
    written = tifffile.imread(tmp_path / "out.tif")
    assert written.shape == shape and written.dtype == "f4"
    np.testing.assert_array_equal(written, array.astype("f4"))
    files.assert_reads("out.tif", written)


@pytest.mark.parametrize("code", ["i16", "f16"])
def test_writes_generated_types(rowpipe, tmp_path, code):
    for name in ["a.npy", "a.tiff"]:
        done = rowpipe("gen", "noise", "--shape", "90x900", "--dtype", code, "-o", tmp_path / name)
        assert done.returncode == 0
        assert ("wrote f32 " in done.stderr) == (name == "a.tiff")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tiff"), np.load(tmp_path / "a.npy"))


def test_writes_to_a_pipe(files, tmp_path):
    fifo, received = tmp_path / "out.tif", []
    os.mkfifo(fifo)
    reader = threading.Thread(target=lambda: received.append(fifo.read_bytes()), daemon=True)
    reader.start()
    assert files.run(COPY, "-", "-o", fifo, input=PAGES).returncode == 0
    reader.join(TIMEOUT_S)
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(received[0])), STACK)


@pytest.mark.parametrize(
    ("array", "status", "cause"),
    [
        (np.ones(4, "c8"), 2, "complex; end the chain with abs"),
        (np.ones((0, 4)), 2, "no pixels"),
        (np.array([1, 1e300]), 2, "1e+300 is too large"),
        (np.ones((9, 10, 10), "f4"), 1, "out.tif: File too large"),
    ],
    ids=["complex", "empty", "overflow", "no room"],
)
def test_what_cannot_be_written_keeps_the_older_file(files, tmp_path, array, status, cause):
    np.save(tmp_path / "in.npy", array)
    (tmp_path / "out.tif").write_bytes(b"older")
    limit = (
        {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (array.nbytes, array.nbytes))}
        if status == 1
        else {}
    )
    done = files.run(COPY, "in.npy", "-o", "out.tif", **limit)
    assert done.returncode == status and cause in done.stderr.decode(), done.stderr
    assert (tmp_path / "out.tif").read_bytes() == b"older"
