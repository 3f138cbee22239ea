import folder_paths
import numpy as np
import pytest
import torch
from PIL import Image

from comfyui_tag.nodes.rendering.metrics import compute_clipped_fraction
from support.graphs import Graph, create_noise
from tools.host import call_node, execute_node

LABEL_HEIGHT = 21
MARGIN = 13


def create_images(count, frame_count=1):
    return [create_noise(frame_count, 75, 120, 3, seed=seed).sigmoid() for seed in range(count)]


def test_sheet_has_every_frame_unchanged_under_its_own_label():
    videos = create_images(5, frame_count=2)
    sheet = call_node("TAGSheet", images=videos, labels=["a", "b", "a", "c", "d"])[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    assert sheet.shape == (2, 302, 368, 3)
    cells = [sheet[:, top : top + 96, left : left + 120] for top in (0, 151) for left in (0, 124, 248)]
    assert all(torch.equal(cell[:, LABEL_HEIGHT:], video) for cell, video in zip(cells, videos, strict=False))
    has_first_label = [torch.equal(cell[:, :LABEL_HEIGHT], cells[0][:, :LABEL_HEIGHT]) for cell in cells]
    assert has_first_label == [True, False, True, False, False, False]


def test_only_the_sweep_marks_a_tile_as_off():
    images = create_images(2)
    sweep_labels = execute_node("TAGSweep", model=Graph().model, values="1.1")[1]
    marked, same_text, other_text = (
        call_node("TAGSheet", images=images, labels=labels)[:, MARGIN:, MARGIN:]
        for labels in (sweep_labels, ["off", sweep_labels[1]], ["on", sweep_labels[1]])
    )
    assert torch.equal(same_text[:, LABEL_HEIGHT:], other_text[:, LABEL_HEIGHT:])
    # Only the second tile's caption differs.
    top, left, _ = (marked != same_text)[0].nonzero().amin(0)
    assert top >= LABEL_HEIGHT + 75
    assert left >= 124


@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_clipped_fraction_equals_that_of_the_saved_file(dtype, has_alpha, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "output_directory", str(tmp_path))
    levels = torch.cat([torch.linspace(-1, 3, 2400), torch.linspace(253.3, 256, 2400)])
    images = (levels / 255).view(1, 40, 40, 3).to(dtype)
    if has_alpha:
        alpha = torch.tensor([0, 0.5 / 255, 1.5 / 255, 0.5, 1], dtype=dtype).repeat(320)
        images = torch.cat([images, alpha.view(1, 40, 40, 1)], -1)
    execute_node("SaveImage", images=images)
    (path,) = tmp_path.glob("*.png")
    with Image.open(path) as saved_image:
        pixels = np.array(saved_image.convert("RGBA"))
    expected = (np.isin(pixels[..., :3], (0, 255)) & (pixels[..., 3:] > 0)).mean()
    assert compute_clipped_fraction(images).item() == pytest.approx(expected, abs=1e-6)


def test_oversized_video_is_rejected():
    video = torch.ones(1, 8, 8, 3).expand(10**5, -1, -1, -1)
    with pytest.raises(ValueError, match=r"TAGSheet: images has 4 results of 100000 frames.* maximum of 2 GB"):
        call_node("TAGSheet", images=[video] * 4, labels=["off"] * 4)


@pytest.mark.parametrize(("count", "height", "width"), [(65, 16, 1025), (4, 4500, 33), (1, 1, 1)])
def test_sheet_has_even_sides_within_the_limit(count, height, width):
    sheet = call_node("TAGSheet", images=[torch.ones(1, height, width, 4)] * count, labels=["eta 1.1"] * count)
    assert all(side % 2 == 0 and side <= 8192 for side in sheet.shape[1:3])


@pytest.mark.parametrize(
    ("sides", "second_label", "message"),
    [
        ([8], "on", "images must hold one result for each of the 2 labels"),
        ([8, 9], "on", "images must share one frame count"),
        ([8, 8], "x" * 240, r"labels\[1\] has 240 characters; the maximum is 200"),
        ([8, 8], 1.5, r"labels\[1\] must be text, but is of type float"),
    ],
    ids=["count", "size", "label length", "label type"],
)
def test_invalid_lists_are_rejected(sides, second_label, message):
    with pytest.raises(ValueError, match=f"TAGSheet: {message}"):
        call_node("TAGSheet", images=[torch.ones(1, side, side, 3) for side in sides], labels=["off", second_label])
