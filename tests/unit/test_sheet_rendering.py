import logging

import pytest
import torch
from scipy.ndimage import uniform_filter

from comfyui_tag.nodes.rendering import fonts, text
from comfyui_tag.nodes.rendering.canvas import Canvas
from comfyui_tag.nodes.rendering.captions import LONGEST_CAPTION, format_caption, measure_frame
from comfyui_tag.nodes.rendering.layout import fit_layout
from comfyui_tag.nodes.rendering.metrics import compute_contrast, compute_fine_detail
from comfyui_tag.nodes.rendering.sheet import render_sheet

MARGIN = 13
FONT_FILE_BY_ALPHABET = {
    "éñüßłő": "DejaVuSans.ttf",
    "Привет": "DejaVuSans.ttf",
    "αβγδ": "DejaVuSans.ttf",
    "关闭对比图": "NotoSansCJK-Regular.ttc",
    "あアン한글": "NotoSansCJK-Regular.ttc",
}


@pytest.fixture
def remove_system_fonts(monkeypatch):
    """As in a minimal container."""
    monkeypatch.setattr(fonts, "SYSTEM_FONTS", {"not-installed.ttf": 0})
    fonts.list_installed_fonts.cache_clear()
    yield
    fonts.list_installed_fonts.cache_clear()


def render_label(label):
    return render_sheet([torch.zeros(1, 8, 240, 3)], [label])


def join_characters(glyphs):
    return "".join(glyph.character for glyph in glyphs)


@pytest.mark.parametrize("alphabet", FONT_FILE_BY_ALPHABET)
def test_distinct_characters_render_distinctly(alphabet):
    """A missing glyph is the same box for every character."""
    assert len({render_label(f"eta {character}").numpy().tobytes() for character in alphabet}) == len(alphabet)


@pytest.mark.parametrize(("alphabet", "font_file"), FONT_FILE_BY_ALPHABET.items())
def test_installed_font_draws_the_characters_themselves(alphabet, font_file):
    if font_file not in fonts.list_installed_fonts():
        pytest.skip(f"{font_file} is not installed")
    assert join_characters(fonts.select_glyphs(alphabet)) == alphabet


@pytest.mark.usefixtures("remove_system_fonts")
def test_character_with_no_font_is_replaced_and_logged(caplog):
    with caplog.at_level(logging.WARNING):
        assert torch.equal(render_label("café Я 关"), render_label("cafe [U+042F] [U+5173]"))
    (message,) = caplog.messages
    assert "Install Noto Sans CJK" in message


@pytest.mark.parametrize(
    ("label", "expected_label"),
    [("cafe\u0301", "café"), (" a\r\n\tb\u00a0", "a b"), ("a\ud800", "a[U+D800]"), ("\U0010fffd", "[U+10FFFD]")],
    ids=["decomposed", "whitespace", "lone surrogate", "private use"],
)
def test_label_is_normalized(label, expected_label):
    assert torch.equal(render_label(label), render_label(expected_label))


@pytest.mark.parametrize(
    "label", ["strength 2.5, adaptive, window 0.25 to 0.55 of steps, fade 0.3", "W" * 200, "关闭对比图 é" * 20]
)
def test_wrapped_label_is_complete_and_fits(label):
    glyphs = fonts.select_glyphs(label)
    lines = text.wrap_glyphs(glyphs, 116, 13)
    assert "".join(map(join_characters, lines)).replace(" ", "") == join_characters(glyphs).replace(" ", "")
    for line in lines:
        canvas = Canvas(400, 40, background_level=0)
        text.draw_line(canvas, 200, 20, line, 13)
        left, _, right, _ = canvas.image.getbbox()
        assert 140 <= left < right <= 260


def test_lines_break_at_spaces():
    lines = text.wrap_glyphs(fonts.select_glyphs("strength 2.5, adaptive, window"), 100, 13)
    assert list(map(join_characters, lines)) == ["strength 2.5,", "adaptive,", "window"]


def test_long_labels_are_measured_once_for_each_character_and_size(monkeypatch):
    """Font measurement dominates the cost of a layout."""
    measured_lengths = []
    font_class = type(fonts.load_font(fonts.BUILT_IN_FONT, 13))
    get_length = font_class.getlength

    def record_length(font, string):
        measured_lengths.append(len(string))
        return get_length(font, string)

    monkeypatch.setattr(font_class, "getlength", record_length)
    labels = [fonts.select_glyphs(f"{index:02} " + "long label " * 17) for index in range(65)]
    fit_layout(labels, [], 1, 1024, 1024)
    assert 0 < sum(measured_lengths) < sum(map(len, labels))


def test_lines_break_between_phrases_where_they_can():
    lines = text.wrap_glyphs(fonts.select_glyphs("contrast +1.0%, clipped 100.0%"), 160, 13)
    assert list(map(join_characters, lines)) == ["contrast +1.0%,", "clipped 100.0%"]


def create_caption(frame, off_frame):
    return format_caption(measure_frame(frame), measure_frame(off_frame))


def create_stripes(low_level, high_level):
    return (torch.tensor([low_level, high_level]) / 255).repeat(150).view(1, 10, 10, 3)


def test_captions():
    off = create_stripes(100, 150)
    off_metrics = measure_frame(off)
    assert format_caption(off_metrics, None) == format_caption(off_metrics, off_metrics) == "clipped 0.0%"
    assert create_caption(off, off) == "same as off"
    assert create_caption(create_stripes(95, 155), off) == "fine detail +20.0%, contrast +20.0%, clipped 0.0%"
    assert create_caption(create_stripes(0, 100), off) == "fine detail +100.0%, contrast +100.0%, clipped 50.0%"
    assert create_caption(off, create_stripes(77, 77)) == "clipped 0.0%"
    assert create_caption(create_stripes(0, 100)[:, :2], off[:, :2]) == "contrast +100.0%, clipped 50.0%"
    # The same values in two flat halves. The residual is 50/3 on 2 of 8 rows, and in off it is 100/3 everywhere.
    halves = off.flatten().sort().values.view_as(off)
    assert create_caption(halves, off) == "fine detail -75.0%, contrast +0.0%, clipped 0.0%"


def test_caption_measures_the_levels_of_the_saved_file():
    caption = create_caption(create_stripes(100.9, 103.1), create_stripes(100.1, 102.9))
    assert caption == "fine detail +50.0%, contrast +50.0%, clipped 0.0%"


@pytest.mark.parametrize("channel_count", [3, 4])
def test_fine_detail_and_contrast_match_their_definitions(channel_count):
    images = torch.rand(2, 7, 9, channel_count, generator=torch.Generator().manual_seed(0))
    for image, fine_detail, contrast in zip(
        images.double().numpy(), compute_fine_detail(images), compute_contrast(images), strict=True
    ):
        alpha = image[..., 3:] if channel_count == 4 else 1
        colors = 0.5 + alpha * (image[..., :3] - 0.5)
        residual = colors - uniform_filter(colors, (3, 3, 1))
        assert fine_detail.item() == pytest.approx((residual[1:-1, 1:-1] ** 2).mean() ** 0.5, rel=1e-5)
        assert contrast.item() == pytest.approx(colors.std(), rel=1e-5)


def test_hidden_color_changes_neither_tile_nor_caption():
    images = torch.rand(2, 1, 64, 120, 4, generator=torch.Generator().manual_seed(0))
    images[..., :60, 3] = 0
    images[..., 60:, 3] = 1
    blackened = images * images[..., 3:]
    sheet = render_sheet(list(images), ["off", "on"], [0])
    assert torch.equal(render_sheet(list(blackened), ["off", "on"], [0]), sheet)
    tile = sheet[:, MARGIN + 21 : MARGIN + 85, MARGIN : MARGIN + 120]
    assert torch.equal(tile[:, :, 60:], images[0, :, :, 60:, :3])
    assert (tile[:, :, :60].unique() * 255).tolist() == pytest.approx([112, 144])


def test_shrunk_tile_has_the_caption_of_its_whole_image():
    images = torch.rand(2, 1, 240, 240, 3, generator=torch.Generator().manual_seed(0))
    # Halving averages the first image's noise away and keeps the second's, so it would reverse the caption.
    images[1] = images[1, :, ::2, ::2].repeat_interleave(2, 1).repeat_interleave(2, 2)
    sheet = render_sheet(list(images), ["off", "on"], [0], max_tile_side=120)
    halves = [image.view(1, 120, 2, 120, 2, 3).mean((2, 4)) for image in images]
    sheet_of_halves = render_sheet(halves, ["off", "on"], [0])
    caption_top = MARGIN + 21 + 120
    assert torch.allclose(sheet[:, :caption_top], sheet_of_halves[:, :caption_top], atol=1e-6)
    assert not torch.equal(sheet[:, caption_top:], sheet_of_halves[:, caption_top:])


def test_sheet_without_captions_has_only_a_margin_labels_and_tiles():
    image = torch.rand(1, 75, 120, 3, generator=torch.Generator().manual_seed(0))
    sheet = render_sheet([image], ["a"], has_captions=False)
    assert sheet.shape == (1, 100 + 2 * MARGIN, 120 + 2 * MARGIN, 3)
    label_and_tile = sheet[:, MARGIN : MARGIN + 96, MARGIN:-MARGIN]
    assert torch.equal(label_and_tile[:, 21:], image)
    label_and_tile.fill_(sheet[0, 0, 0, 0].item())
    assert sheet.unique().numel() == 1


@pytest.mark.parametrize("tile_count", [5, 17])
def test_video_layout_stays_within_its_limits(tile_count):
    labels = [fonts.select_glyphs("eta 1.1, auto")] * tile_count
    layout = fit_layout(labels, fonts.select_glyphs(LONGEST_CAPTION), 81, 720, 1280)
    assert 1.7e9 < 81 * layout.height * layout.width * 3 * 4 <= 2e9
    assert max(layout.height, layout.width) <= 4096
