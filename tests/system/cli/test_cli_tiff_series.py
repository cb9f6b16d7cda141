"""A TIFF file's series are OME's images, or else its pages of each size, as tifffile gives them."""

import numpy as np
import pytest
import tifffile

from support.files import assert_same, read_with_notes, samples

PAGES = samples((6, 4, 5))


def assert_series_as_in_tifffile(listing, files, path):
    with tifffile.TiffFile(path) as file:
        expected = {f"series{number}": series.asarray() for number, series in enumerate(file.series, 1)}
    named = {name: shape for name, shape in listing(path).items() if name}
    assert named == {name: array.shape for name, array in expected.items()}
    for name, array in expected.items():
        files.assert_reads(f"{path}#{name}", array)


def ome(data, sizes='SizeZ="1" SizeC="2" SizeT="3"', uuid="urn:uuid:a"):
    return (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{uuid}">'
        f'<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="5" SizeY="4" {sizes}>'
        f"{data}</Pixels></Image></OME>"
    )


def write(path, pages, description, **options):
    tifffile.imwrite(path, pages, description=description, metadata=None, photometric="minisblack", **options)


@pytest.mark.parametrize(
    ("axes", "shape", "options"),
    [
        ("TCYX", (3, 2, 4, 5), {}),
        ("CTZYX", (2, 1, 3, 4, 5), {"compression": "zlib", "byteorder": ">"}),
        ("ZTYXS", (2, 3, 4, 5, 3), {"photometric": "rgb", "bigtiff": True}),
        ("TSYX", (2, 3, 4, 5), {"photometric": "rgb", "planarconfig": "separate"}),
        ("THYX", (2, 3, 4, 5), {}),
    ],
    ids=["channels", "compressed", "RGB", "planes of RGB", "lifetimes"],
)
def test_an_ome_image_has_its_own_axes(listing, files, tmp_path, axes, shape, options):
    options = {"photometric": "minisblack", **options}
    tifffile.imwrite(tmp_path / "in.tif", samples(shape), ome=True, metadata={"axes": axes}, **options)
    assert_series_as_in_tifffile(listing, files, tmp_path / "in.tif")


def test_several_ome_images(listing, run, files, tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif", ome=True) as file:
        file.write(PAGES.reshape(3, 2, 4, 5), metadata={"axes": "TCYX"})
        file.write(PAGES[4:] // 2, metadata={"axes": "ZYX"})
    assert_series_as_in_tifffile(listing, files, tmp_path / "in.tif")
    files.assert_reads("in.tif#series1[:, 1]", PAGES[1::2])
    stack, (note,) = read_with_notes(run, tmp_path, "in.tif")
    assert_same(stack, np.concatenate([PAGES, PAGES[4:] // 2]))
    assert "2 images; #series1" in note and listing("in.tif")[None] == (8, 4, 5)
    files.assert_refuses("in.tif#series3", "has 2 series")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_ome_pages_in_another_order(listing, files, tmp_path, compression):
    data = "".join(f'<TiffData IFD="{5 - 3 * c - t}" FirstC="{c}" FirstT="{t}"/>' for c in range(2) for t in range(3))
    write(tmp_path / "in.tif", PAGES, ome(data), compression=compression)
    assert_series_as_in_tifffile(listing, files, tmp_path / "in.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_an_ome_image_in_several_files(listing, files, tmp_path, compression):
    data = "".join(
        f'<TiffData IFD="{t}" FirstC="{c}" FirstT="{t}"><UUID FileName="{name}.tif">urn:uuid:{name}</UUID></TiffData>'
        for t in range(3)
        for c, name in enumerate("ab")
    )
    for name, pages in {"a": PAGES[:3], "b": PAGES[3:]}.items():
        write(tmp_path / f"{name}.tif", pages, ome(data, uuid=f"urn:uuid:{name}"), compression=compression)
    assert_series_as_in_tifffile(listing, files, tmp_path / "b.tif")
    (tmp_path / "a.tif").unlink()
    done = files.run("abs", "b.tif#series1")
    assert done.returncode == 2 and b"a.tif: No such file" in done.stderr
    assert "a.tif" in listing("b.tif")["series1"]


BAD_METADATA = {
    "stopped early": (ome('<TiffData PlaneCount="4"/>'), "no page for frame 5 of 6"),
    "too few pages": (ome("<TiffData/>", 'SizeZ="9999" SizeC="2" SizeT="9999"'), "but it has 6"),
    "a frame twice": (ome('<TiffData/><TiffData IFD="1" FirstT="1"/>'), "two pages for frame 3"),
    "another width": (ome("<TiffData/>").replace('SizeX="5"', 'SizeX="7"'), "but 4 x 7"),
    "no order": (ome("<TiffData/>").replace("XYCZT", "XYCCT"), "DimensionOrder"),
    "elsewhere": (ome('<TiffData><UUID FileName="../b.tif">b</UUID></TiffData>'), "not beside it"),
    "cut": (ome("<TiffData/>")[:-9], "damaged at byte"),
    "entities": (ome("<TiffData/>").replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>'), "DOCTYPE"),
}


@pytest.mark.parametrize(("description", "cause"), BAD_METADATA.values(), ids=BAD_METADATA)
def test_bad_metadata_refuses_only_the_series(listing, run, files, tmp_path, description, cause):
    write(tmp_path / "in.tif", PAGES, description)
    files.assert_refuses("in.tif#series1", cause)
    assert_same(read_with_notes(run, tmp_path, "in.tif")[0], PAGES)
    assert listing("in.tif")[None] == PAGES.shape


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_pages_of_unequal_size(listing, files, tmp_path, compression):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        for page in PAGES:
            file.write(page[:2].astype("u1"), metadata=None)
            file.write(page, metadata=None, compression=compression)
    files.assert_reads("in.tif#series1", PAGES[:, :2].astype("u1"))
    files.assert_reads("in.tif#series2", PAGES)
    assert listing("in.tif") == {"series1": (6, 2, 5), "series2": PAGES.shape}
    files.assert_refuses("in.tif", "one size and type", "#series1")


def test_each_size_keeps_the_shape_that_was_noted(listing, files, tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        file.write(samples((8, 8, 3), "u1"), photometric="rgb")
        file.write(PAGES.reshape(3, 2, 4, 5))
    assert_series_as_in_tifffile(listing, files, tmp_path / "in.tif")
