"""Finds a font for each character. Pillow's built-in font covers little more than ASCII."""

import logging
import unicodedata
from functools import cache, lru_cache
from typing import Any, NamedTuple

from PIL import ImageFont

BUILT_IN_FONT = ""
# Pillow searches the operating system's font directories for these file names. Each value is a face index.
SYSTEM_FONTS = {
    # Latin, Greek and Cyrillic: Windows, macOS, then Linux.
    "segoeui.ttf": 0,
    "Helvetica.ttc": 0,
    "DejaVuSans.ttf": 0,
    "NotoSans-Regular.ttf": 0,
    "LiberationSans-Regular.ttf": 0,
    # Chinese, Japanese and Korean: Windows, macOS, then Linux.
    "msyh.ttc": 0,
    "malgun.ttf": 0,
    "Hiragino Sans GB.ttc": 0,
    "Arial Unicode.ttf": 0,
    "NotoSansCJK-Regular.ttc": 2,  # Simplified Chinese.
    "wqy-microhei.ttc": 0,
    "wqy-zenhei.ttc": 0,
    "DroidSansFallbackFull.ttf": 0,
    # Symbols on Windows.
    "seguisym.ttf": 0,
}
NONCHARACTER = "\U0010ffff"  # No font maps it, so it renders as the font's missing-glyph box.
PROBE_SIZE = 16
NONSPACING_CATEGORIES = ("Mn", "Cf")


class Glyph(NamedTuple):
    character: str
    font_name: str


@lru_cache(64)
def load_font(name: str, size: int) -> Any:
    if name == BUILT_IN_FONT:
        return ImageFont.load_default(size)
    return ImageFont.truetype(name, size, SYSTEM_FONTS[name])


def select_glyphs(text: str) -> list[Glyph]:
    """Return `text` in the first font that covers all of it, or else each character in the first font that has it."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if text.isascii() and text.isprintable():
        return [Glyph(character, BUILT_IN_FONT) for character in text]
    if (font_name := _find_font(text)) is not None:
        return [Glyph(character, font_name) for character in text]
    if missing := "".join(character for character in dict.fromkeys(text) if _find_font(character) is None):
        logging.warning(
            f"TAG Sheet found no font for {missing!a}, and draws substitutes. Install Noto Sans CJK for Chinese, "
            "Japanese or Korean, or DejaVu Sans for Latin, Greek or Cyrillic, and restart ComfyUI."
        )
    return [glyph for character in text for glyph in _substitute_glyphs(character)]


def _substitute_glyphs(character: str) -> list[Glyph]:
    """Return the glyph of `character`. If no font has it, return its unaccented letter, or else its code point."""
    if (font_name := _find_font(character)) is not None:
        return [Glyph(character, font_name)]
    parts = unicodedata.normalize("NFKD", character)
    substitute = "".join(part for part in parts if unicodedata.category(part) not in NONSPACING_CATEGORIES)
    if not (substitute.isascii() and substitute.isprintable()):
        substitute = f"[U+{ord(character):04X}]"
    return [Glyph(part, BUILT_IN_FONT) for part in substitute]


def _find_font(text: str) -> str | None:
    """Return the first font that has every character of `text`."""
    for font_name in list_installed_fonts():
        if all(_has_glyph(font_name, character) for character in text):
            return font_name
    return None


@cache
def list_installed_fonts() -> list[str]:
    names = [BUILT_IN_FONT]
    for name in SYSTEM_FONTS:
        try:
            _load_probe_font(name)
        except OSError:
            continue
        names.append(name)
    return names


@cache
def _load_probe_font(name: str) -> Any:
    """Return the font without text shaping, which would hide or compose characters that it lacks."""
    if name == BUILT_IN_FONT:
        return load_font(name, PROBE_SIZE)
    return ImageFont.truetype(name, PROBE_SIZE, SYSTEM_FONTS[name], layout_engine=ImageFont.Layout.BASIC)


@lru_cache(2**16)
def _has_glyph(font_name: str, character: str) -> bool:
    # Pillow doesn't expose a font's character map.
    font = _load_probe_font(font_name)
    return character == " " or bytes(font.getmask(character)) != bytes(font.getmask(NONCHARACTER))
