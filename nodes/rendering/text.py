"""Wraps and draws text whose characters may come from several fonts."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from .canvas import TEXT_COLOR, Canvas
from .fonts import Glyph, load_font


def wrap_glyphs(glyphs: Sequence[Glyph], max_width: int, font_size: int) -> list[Sequence[Glyph]]:
    """Return lines of at most `max_width` pixels. A line ends at its last comma, or else space, or else anywhere."""
    lines = []
    start = 0
    while start < len(glyphs):
        end = _find_line_end(glyphs, start, max_width, font_size)
        lines.append(glyphs[start:end])
        ends_at_space = end < len(glyphs) and glyphs[end].character == " "
        start = end + 1 if ends_at_space else end
    return lines


def draw_line(canvas: Canvas, center_x: float, baseline_y: float, glyphs: Sequence[Glyph], font_size: int) -> None:
    spans = [
        ("".join(glyph.character for glyph in span), load_font(font_name, font_size))
        for font_name, span in groupby(glyphs, lambda glyph: glyph.font_name)
    ]
    x = center_x - sum(font.getlength(text) for text, font in spans) / 2
    for text, font in spans:
        canvas.draw.text((x, baseline_y), text, TEXT_COLOR, font, "ls")
        x += font.getlength(text)


def _find_line_end(glyphs: Sequence[Glyph], start: int, max_width: int, font_size: int) -> int:
    width = 0.0
    space_index = None
    phrase_end_index = None
    for index in range(start, len(glyphs)):
        if glyphs[index].character == " ":
            space_index = index
            if glyphs[index - 1].character == ",":
                phrase_end_index = index
        width += _measure_advance(glyphs[index], font_size)
        if width > max_width and index > start:
            return phrase_end_index or space_index or index
    return len(glyphs)


@lru_cache(2**14)
def _measure_advance(glyph: Glyph, font_size: int) -> float:
    return load_font(glyph.font_name, font_size).getlength(glyph.character)
