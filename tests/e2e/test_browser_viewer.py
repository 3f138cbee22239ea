"""The viewer of "Compare off and on". It uses nothing of the frontend, so it runs on one."""

import io
import re

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from playwright.sync_api import expect

from comfyui_tag.nodes.rendering import metrics
from support.viewer import open_viewer

BLOCK_COUNT = 8  # An image of the default graph is 8 by 8 blocks of one colour each.
# Keeps each sound source that the page creates, so that the test can read and suspend its clock.
TRACE_SOUND_SOURCES = """() => {
  window.soundSources = [];
  window.AudioBufferSourceNode = class extends AudioBufferSourceNode {
    start(when, offset) {
      soundSources.push(Object.assign(this, { origin: when - offset }));
      super.start(when, offset);
    }
  };
}"""
GET_SOUND_TIME = """() => {
  const { context, origin } = soundSources.at(-1);
  return context.currentTime - origin - context.outputLatency;
}"""


@pytest.fixture(scope="module")
def configuration():
    return "newest-classic"


def fetch_arrays(viewer):
    files = [viewer.page.request.get(url).body() for url in viewer.get_urls()]
    return [np.asarray(Image.open(io.BytesIO(file))).astype(int) for file in files]


def read_screen_blocks(viewer, image, screenshot=None):
    """Return the colour on screen at the center of each block of `image`."""
    screen = np.asarray(screenshot or viewer.take_screenshot()).astype(int)
    box, origin = image.bounding_box(), viewer.dialog.locator(".tag-surface").bounding_box()
    centers = (np.arange(BLOCK_COUNT) + 0.5) / BLOCK_COUNT
    rows = (box["y"] - origin["y"] + centers * box["height"]).astype(int)
    columns = (box["x"] - origin["x"] + centers * box["width"]).astype(int)
    return screen[np.ix_(rows, columns)]


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def get_point(box, x_fraction, y_fraction):
    return box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]


def get_alpha(levels):
    return levels[..., 3:] / 255 if levels.shape[-1] == 4 else np.ones((1, 1, 1))


def composite_over_gray(levels):
    return 0.5 + get_alpha(levels) * (levels[..., :3] / 255 - 0.5)


def compute_reference_metrics(levels):
    """Return fine detail, contrast and the clipped fraction, in float64."""
    values = composite_over_gray(levels)
    residual = values[1:-1, 1:-1] - sliding_window_view(values, (3, 3), axis=(0, 1)).mean((-2, -1))
    is_clipped = np.isin(levels[..., :3], (0, 255)) & (get_alpha(levels) > 0)
    return np.sqrt(np.mean(residual**2)), values.std(), np.mean(is_clipped)


def find_size_word(viewer):
    """Return the word that docs/compare.md gives for the shown pair."""
    off, on = fetch_arrays(viewer)
    (off_detail, off_contrast, _), (detail, contrast, _) = map(compute_reference_metrics, (off, on))
    distance = np.sqrt(np.mean((composite_over_gray(on) - composite_over_gray(off)) ** 2)) / off_contrast
    size = max(abs(detail / off_detail - 1), abs(contrast / off_contrast - 1), distance)
    return ["barely visible", "subtle", "clear", "strong", "extreme"][np.searchsorted([0.02, 0.1, 0.3, 0.7], size)]


def compute_sheet_metrics(levels):
    image = torch.tensor(levels[None] / 255)
    functions = metrics.compute_fine_detail, metrics.compute_contrast, metrics.compute_clipped_fraction
    return [function(image).item() for function in functions]


def test_each_mode_shows_the_right_pixels(editor):
    page = editor.page
    editor.set_inputs("tag", eta=1.3)
    page.evaluate("() => { app.canvas.selectItems([getNode('tag')]); }")
    viewer = open_viewer(editor)
    off, on = (levels[::8, ::8] for levels in fetch_arrays(viewer))
    assert (off != on).any(-1).mean() > 0.9

    def assert_screen(expected):
        np.testing.assert_array_equal(read_screen_blocks(viewer, viewer.images[0]), expected)

    assert_screen(np.hstack([off[:, :4], on[:, 4:]]))
    box = viewer.images[0].bounding_box()
    drag_mouse(page, get_point(box, 0.5, 0.5), get_point(box, 0.25, 0.5))
    assert_screen(np.hstack([off[:, :2], on[:, 2:]]))
    page.keyboard.press("Delete")
    viewer.dialog.get_by_role("slider").press("End")
    assert_screen(off)
    assert page.evaluate("Boolean(getNode('tag'))")

    viewer.click("Side by side")
    screenshot = viewer.take_screenshot()
    np.testing.assert_array_equal([read_screen_blocks(viewer, image, screenshot) for image in viewer.images], [off, on])

    page.keyboard.press("f")
    assert_screen(off)
    expect(viewer.dialog.locator(".tag-flip-label")).to_have_text("TAG off")
    page.mouse.click(*get_point(box, 0.5, 0.5))
    assert_screen(on)
    expect(viewer.dialog.locator(".tag-flip-label")).to_have_text("eta 1.3")

    viewer.click("Difference")
    assert_screen(np.minimum(8 * abs(on - off), 255))
    viewer.dialog.get_by_label("Amplify").select_option("×2")  # noqa: RUF001
    assert_screen(np.minimum(2 * abs(on - off), 255))


def test_zoom_and_pan_apply_to_both_images(editor):
    page = editor.page
    viewer = open_viewer(editor)
    viewer.click("Side by side")
    expect(viewer.changes).to_be_visible()
    fitted_boxes = [image.bounding_box() for image in viewer.images]
    pointer = get_point(fitted_boxes[1], 0.25, 0.5)
    page.mouse.move(*pointer)
    page.mouse.wheel(0, -400)
    expect(viewer.dialog.locator(".tag-zoomed")).to_be_visible()
    zoomed_boxes = [image.bounding_box() for image in viewer.images]
    for fitted, zoomed in zip(fitted_boxes, zoomed_boxes, strict=True):
        assert zoomed["width"] > 3 * fitted["width"]
        assert get_point(zoomed, 0.25, 0.5) == pytest.approx(get_point(fitted, 0.25, 0.5), abs=2)

    drag_mouse(page, pointer, (pointer[0] - 60, pointer[1] + 40))
    for image, zoomed in zip(viewer.images, zoomed_boxes, strict=True):
        assert get_point(image.bounding_box(), 0, 0) == pytest.approx((zoomed["x"] - 60, zoomed["y"] + 40), abs=1)
    viewer.click("Full size")
    assert [image.bounding_box()["width"] for image in viewer.images] == [64, 64]
    viewer.click("Fit")
    assert [image.bounding_box() for image in viewer.images] == fitted_boxes


def test_weaker_and_stronger_run_one_value_and_any_two_compare(editor):
    viewer = open_viewer(editor)
    pixels = dict(zip(["TAG off", "eta 1.1"], viewer.fetch_pixels(), strict=True))
    for button_name, label in [("Stronger", "eta 1.2"), ("Weaker", "eta 1.15")]:
        viewer.add_variant(button_name, label)
        pixels[label] = viewer.fetch_pixels()[1]
        reports = editor.fetch_json(f"/tag/reports/{editor.fetch_last_job()['prompt'][1]}")["reports"]
        assert len(reports) == 1
        assert label in reports[0]["settings"]
    expect(viewer.cards).to_have_text(["TAG off", "eta 1.1", "eta 1.15", "eta 1.2"])

    viewer.dialog.get_by_label("Left").select_option("eta 1.2")
    viewer.wait_for_next_image(viewer.cards.nth(1).click)
    assert viewer.fetch_pixels() == (pixels["eta 1.2"], pixels["eta 1.1"])
    viewer.wait_for_next_image(viewer.cards.nth(3).click)
    assert viewer.fetch_pixels() == (pixels["eta 1.1"], pixels["eta 1.2"])
    viewer.close()

    for eta in (1.15, 1.2):
        editor.set_inputs("tag", eta=eta)
        assert editor.run_and_fetch_pixels() == [pixels[f"eta {eta}"]]


def test_cancelling_one_more_value_keeps_the_viewer(editor):
    viewer = open_viewer(editor)
    pixels = viewer.fetch_pixels()
    editor.add_node("block", "UntilCancelled", latent=["empty", 0])
    editor.add_node("end", "PreviewAny", source=["block", 0])
    editor.queue_prompt()
    viewer.click("Stronger")
    editor.wait_for_queue(1, 1)
    viewer.click("Cancel")
    expect(viewer.get_button("Stronger")).to_be_enabled()
    editor.cancel_running_job()
    expect(viewer.cards).to_have_count(2)
    assert viewer.fetch_pixels() == pixels


def test_figures_equal_the_reference_and_tag_sheet(editor):
    editor.add_node("bright", "LatentMultiply", samples=["sampler", 0], multiplier=3)
    editor.set_inputs("decode", samples=["bright", 0])
    editor.add_node("alpha", "AddAlpha", images=["decode", 0])
    editor.add_node("with alpha", "PreviewImage", images=["alpha", 0])
    editor.set_inputs("empty", width=96, batch_size=2)
    editor.set_inputs("sampler", seed=0, cfg=1)
    editor.set_inputs("tag", eta=5)
    viewer = open_viewer(editor)

    def assert_figures():
        expect(viewer.changes).to_contain_text(re.compile(f"eta 5: {find_size_word(viewer)}.*of the image clips"))
        figures = [float(text) for text in re.findall(r"([-+]?[\d.]+)%", viewer.changes.inner_text())]
        for compute_metrics in (compute_reference_metrics, compute_sheet_metrics):
            off, on = (100 * np.array(compute_metrics(levels)) for levels in fetch_arrays(viewer))
            assert figures == pytest.approx([*(100 * (on / off - 1)[:2]), on[2], off[2]], abs=0.051)

    assert_figures()
    viewer.wait_for_next_image(viewer.get_button("Image 2 of 2").click)
    assert_figures()
    output_select = viewer.dialog.get_by_label("Result")
    viewer.wait_for_next_image(lambda: output_select.select_option(f"with alpha #{editor.get_node_id('with alpha')}"))
    assert fetch_arrays(viewer)[1].shape[-1] == 4
    assert_figures()
    expect(viewer.get_button("Stronger")).to_be_disabled()  # 5 is the maximum.
    viewer.close()

    editor.set_inputs("tag", eta=1.02)
    assert find_size_word(open_viewer(editor)) == "barely visible"
    expect(viewer.changes).to_contain_text("eta 1.02: barely visible")
    expect(viewer.changes).not_to_contain_text("clips")


def test_identical_images_give_the_reason_in_place_of_the_wipe(editor):
    editor.set_inputs("window", start_percent=0.56, end_percent=0.59)
    viewer = open_viewer(editor)
    message = viewer.dialog.locator(".tag-message")
    expect(message).to_contain_text(re.compile("identical.*falls between two steps.Widen it"))
    expect(viewer.images[1]).to_be_hidden()
    viewer.close()

    editor.set_inputs("window", start_percent=0)
    editor.add_node("blank", "LatentMultiply", samples=["sampler", 0], multiplier=0)
    editor.set_inputs("decode", samples=["blank", 0])
    open_viewer(editor)
    expect(message).to_contain_text("the change didn't reach the image. Try Stronger")


def test_every_kind_of_video_output_is_shown_and_none_is_saved(editor):
    editor.set_inputs("empty", batch_size=4)
    expected_on = editor.run_and_fetch_pixels()
    editor.remove_node("save")
    editor.add_node("first save", "SaveAndPassImage", images=["decode", 0])
    editor.add_node("video", "CreateVideo", images=["first save", 0], fps=8)
    editor.add_node("direct", "SaveVideo", video=["video", 0])
    editor.add_node("pass", "PassVideo", video=["video", 0])
    editor.add_node("indirect", "SaveVideo", video=["pass", 0])
    editor.add_node("webm", "SaveWEBM", images=["decode", 0])
    editor.add_node("webp", "SaveAnimatedWEBP", images=["decode", 0])
    output_files = editor.list_output_files()

    viewer = open_viewer(editor)
    for title in ("indirect", "webm", "webp", "direct"):
        viewer.dialog.get_by_label("Result").select_option(f"{title} #{editor.get_node_id(title)}")
        expect(viewer.changes).to_be_visible()
        viewer.wait_for_next_image(lambda: viewer.dialog.get_by_role("slider", name="Frame").press("End"))
        expect(viewer.dialog).to_contain_text("Frame 4 of 4")
        off_pixels, on_pixels = viewer.fetch_pixels()
        assert on_pixels == expected_on[3] != off_pixels

    viewer.click("Difference")
    viewer.add_variant("Stronger", "eta 1.2")
    expect(viewer.dialog).to_contain_text("Frame 4 of 4")
    viewer.click("Play")
    editor.page.wait_for_function("document.querySelector('.tag-position').textContent === 'Frame 2 of 4'")
    viewer.click("Pause")
    expect(viewer.changes).to_be_visible()
    off, on = (levels[::8, ::8] for levels in fetch_arrays(viewer))
    np.testing.assert_array_equal(read_screen_blocks(viewer, viewer.images[0]), np.minimum(8 * abs(on - off), 255))
    assert editor.list_output_files() == output_files


def test_sound_is_the_clock_of_a_video(editor):
    page, frame_count, frame_rate = editor.page, 6, 10
    page.evaluate(TRACE_SOUND_SOURCES)
    editor.set_inputs("empty", batch_size=frame_count)
    editor.remove_node("save")
    editor.add_node("sound", "EmptyAudio", duration=2)
    editor.add_node("video", "CreateVideo", images=["decode", 0], audio=["sound", 0], fps=frame_rate)
    editor.add_node("save", "SaveVideo", video=["video", 0])
    viewer = open_viewer(editor)
    viewer.click("Play")
    page.wait_for_function("soundSources.length")

    # Only a video that follows the sound stops with it, and at its frame, in the second loop and in the third.
    for min_time in (0.8, 1.5):
        page.wait_for_function(f"({GET_SOUND_TIME})() > {min_time}")
        page.evaluate("soundSources[0].context.suspend()")
        page.wait_for_timeout(250)
        index = int(page.evaluate(GET_SOUND_TIME) * frame_rate + 1e-6) % frame_count
        expect(viewer.dialog.locator(".tag-position")).to_have_text(f"Frame {index + 1} of {frame_count}")
        page.wait_for_timeout(150)
        assert viewer.dialog.locator(".tag-position").inner_text() == f"Frame {index + 1} of {frame_count}"
        page.evaluate("soundSources[0].context.resume()")
    sources = page.evaluate("soundSources.map(({ loop, buffer }) => [loop, buffer.duration])")
    assert sources == [[True, pytest.approx(frame_count / frame_rate)]]
    viewer.close()
    page.wait_for_function("soundSources[0].context.state === 'closed'")
