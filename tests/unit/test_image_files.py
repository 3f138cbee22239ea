"""Finding and reading reference images."""

import numpy as np
import pytest
import torch
from PIL import Image

from tools.images import read_image, scan_images
from tools.project import ToolError

GRAY_LEVELS = np.arange(256, dtype=np.uint8).reshape(16, 16)


def save_images(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (200, 100, 50)).save(directory / name)


def create_symlink(path, target):
    try:
        path.symlink_to(target, target_is_directory=target.is_dir())
    except OSError as error:
        pytest.skip(f"can't create a symbolic link: {error}")


def test_every_file_is_used_or_counted_as_skipped(tmp_path):
    directory = tmp_path / ".hidden-parent" / "photos"
    used_names = ["a.avif", "b.jfif", "c.JPG", "cats/d.webp"]
    save_images(directory, *used_names, ".thumbnails/a.png", "cats/.trash/old/b.png", "._c.jpg", "out/run-1/sheet.png")
    for name in ("a.txt", "b.TXT", "e.heic", "README"):
        (directory / name).touch()
    scan = scan_images(directory, output_directory=directory / "out")
    assert scan.paths == [directory / name for name in used_names]
    assert scan.format_counts().endswith(
        "4 used, 8 skipped "
        "(3 hidden, 1 in the output directory, 1 of type .heic, 2 of type .txt, 1 without an extension)."
    )
    for path in scan.paths:
        assert (read_image(path)[0, 0, 0] * 255).tolist() == pytest.approx([200, 100, 50], abs=4)
    assert len(scan_images(directory / "cats", output_directory=directory).paths) == 1


def test_transparent_pixels_are_read_as_mid_gray(tmp_path):
    Image.fromarray(np.array([[[255, 0, 0, 0], [255, 0, 0, 255]]], np.uint8)).save(tmp_path / "cutout.png")
    assert read_image(tmp_path / "cutout.png").tolist() == [[[[0.5, 0.5, 0.5], [1, 0, 0]]]]


def test_linked_directories_count_once_even_in_a_cycle(tmp_path):
    save_images(tmp_path, "photos/a.png", "elsewhere/b.png")
    create_symlink(tmp_path / "photos/first", tmp_path / "elsewhere")
    create_symlink(tmp_path / "photos/second", tmp_path / "elsewhere")
    create_symlink(tmp_path / "elsewhere/cycle", tmp_path / "photos")
    scan = scan_images(tmp_path / "photos")
    assert ([path.name for path in scan.paths], scan.skip_counts) == (["a.png", "b.png"], {"linked twice": 1})


def test_missing_or_nearly_empty_directory_is_named(tmp_path):
    with pytest.raises(ToolError, match=r"Can't list the directory .*missing"):
        scan_images(tmp_path / "missing")
    save_images(tmp_path, "a.png", ".b.png")
    with pytest.raises(ToolError, match=r"1 used, 1 skipped \(1 hidden\)\. The minimum is 3"):
        scan_images(tmp_path, 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8-bit.png", GRAY_LEVELS),
        ("16-bit.png", GRAY_LEVELS.astype(np.uint16) * 257),
        ("16-bit-big-endian.tiff", (GRAY_LEVELS.astype(np.uint16) * 257).astype(">u2")),
        ("float.tiff", GRAY_LEVELS.astype(np.float32) / 255),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_bit_depth_gives_the_same_pixels(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    expected = torch.from_numpy(GRAY_LEVELS)[None, :, :, None].expand(1, 16, 16, 3) / 255
    assert torch.equal(read_image(tmp_path / name), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (GRAY_LEVELS.astype(np.float32), "float pixels range from 0 to 255"),
        (np.full((2, 2), np.nan, np.float32), "float pixels range from nan"),
        (GRAY_LEVELS.astype(np.int32), "no defined white level"),
    ],
    ids=["float", "nan", "int32"],
)
def test_ambiguous_pixel_scale_is_rejected(tmp_path, values, message):
    Image.fromarray(values).save(tmp_path / "scan.tiff")
    with pytest.raises(ToolError, match=rf"scan\.tiff: .*{message}"):
        read_image(tmp_path / "scan.tiff")
