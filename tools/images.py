"""Finds and reads image files, and renders sheets with TAG Sheet's own code. Needs no ComfyUI."""

import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from .project import ToolError, import_nodes_module

IMAGE_FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "QOI", "TGA", "TIFF", "WEBP"}
IMAGE_SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in IMAGE_FORMATS}
# Resampling a float image overshoots [0, 1] slightly. Beyond this margin, the file uses another scale.
FLOAT_OVERSHOOT_MARGIN = 0.25

image_metrics = import_nodes_module("rendering.metrics")
_render_sheet = import_nodes_module("rendering.sheet").render_sheet


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale 16-bit and float grayscale, which Pillow's `convert` would clip."""
    if image.mode == "I":
        raise ValueError("its integer pixels have no defined white level. Save it with 8 bits per channel")
    if image.mode.startswith("I;16"):
        values = np.array(image) / np.iinfo(np.uint16).max
    elif image.mode == "F":
        values = np.array(image)
    else:
        return image
    if not -FLOAT_OVERSHOOT_MARGIN <= values.min() <= values.max() <= 1 + FLOAT_OVERSHOOT_MARGIN:
        raise ValueError(f"its float pixels range from {values.min():g} to {values.max():g}; expected 0 to 1")
    return Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8))


def read_rgba_image(source: Path | BinaryIO) -> Tensor:
    """Return the first frame of `source` as a ComfyUI IMAGE with an alpha channel."""
    try:
        with Image.open(source) as file:
            image = _convert_to_8_bits(ImageOps.exif_transpose(file))
            return torch.from_numpy(np.array(image.convert("RGBA")))[None] / 255
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ToolError(f"Can't read the image {source}: {error}.") from None


def read_image(source: Path | BinaryIO) -> Tensor:
    """Return the first frame of `source` as an RGB IMAGE, with any transparency over mid gray."""
    return image_metrics.composite_alpha(read_rgba_image(source))


@dataclass(frozen=True)
class ImageScan:
    directory: Path
    paths: list[Path]
    skip_counts: Counter[str]  # The number of skipped files for each reason.

    def format_counts(self) -> str:
        reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(self.skip_counts.items()))
        counts = f"Files in {self.directory}: {len(self.paths)} used, {self.skip_counts.total()} skipped"
        return f"{counts} ({reasons})." if reasons else f"{counts}."


def _raise_listing_error(error: OSError) -> NoReturn:
    raise ToolError(f"Can't list the directory {error.filename}: {error.strerror}.")


def _list_files(directory: Path) -> list[Path]:
    """Return every file under `directory`. Follow symbolic links, except to a directory's own ancestors."""
    paths = []
    for parent, directory_names, file_names in directory.walk(on_error=_raise_listing_error, follow_symlinks=True):
        ancestors = {(directory / path).resolve() for path in (parent.relative_to(directory) / "child").parents}
        directory_names[:] = [name for name in directory_names if (parent / name).resolve() not in ancestors]
        paths += [parent / name for name in file_names]
    return sorted(paths)


def scan_images(directory: Path, min_count: int = 1, output_directory: Path | None = None) -> ImageScan:
    """Find the images under `directory`, other than those that a command generated in `output_directory`."""
    paths_by_target: dict[Path, Path] = {}
    skip_counts: Counter[str] = Counter()
    # If `directory` is itself inside `output_directory`, its images are the user's.
    excludes_output = output_directory and not directory.resolve().is_relative_to(output_directory.resolve())
    for path in _list_files(directory):
        target = path.resolve()
        if any(part.startswith(".") for part in path.relative_to(directory).parts):
            skip_counts["hidden"] += 1
        elif output_directory and excludes_output and target.is_relative_to(output_directory.resolve()):
            skip_counts["in the output directory"] += 1
        elif path.suffix.lower() not in IMAGE_SUFFIXES:
            skip_counts[f"of type {path.suffix.lower()}" if path.suffix else "without an extension"] += 1
        elif target in paths_by_target:
            skip_counts["linked twice"] += 1
        else:
            paths_by_target[target] = path
    scan = ImageScan(directory, list(paths_by_target.values()), skip_counts)
    if len(scan.paths) < min_count:
        raise ToolError(f"{scan.format_counts()} The minimum is {min_count} images.")
    return scan


def find_images(directory: Path, min_count: int = 1) -> list[Path]:
    """Return the paths from `scan_images`, and print its counts."""
    scan = scan_images(directory, min_count)
    print(scan.format_counts(), file=sys.stderr)
    return scan.paths


def save_sheet(images: Mapping[str, Tensor], path: Path, per_row: int = 1, **options: Any) -> None:
    """Save a TAG Sheet for each batch item, `per_row` of them side by side. The first of `images` has TAG off."""
    sheets = _render_sheet(list(images.values()), list(images), off_indices=[0], **options)
    padding = sheets.new_zeros(-len(sheets) % per_row, *sheets.shape[1:])
    rows = [torch.cat(row.unbind(), dim=1) for row in torch.cat([sheets, padding]).split(per_row)]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((torch.cat(rows) * 255).round().byte().numpy()).save(path)
