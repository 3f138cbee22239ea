"""Operates the dialog of "Compare off and on" with the mouse."""

import io

from PIL import Image
from playwright.sync_api import expect

ACTION = "Compare off and on"


class Viewer:
    def __init__(self, editor):
        self.editor = editor
        self.page = editor.page
        self.dialog = editor.page.locator(".tag-dialog")
        self.images = [self.dialog.locator(f".tag-{side} img") for side in ("left", "right")]
        self.changes = self.dialog.locator(".tag-changes[aria-busy='false']")
        self.cards = self.dialog.locator(".tag-strip .tag-heading")

    def get_button(self, name):
        return self.dialog.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.get_button(name).click()

    def close(self):
        self.page.keyboard.press("Escape")
        expect(self.dialog).to_have_count(0)

    def get_urls(self):
        """Return the URLs of the left and of the right image, or fail with the dialog's message."""
        self.dialog.locator(".tag-right img, .tag-content > .tag-warning").wait_for(state="attached")
        assert self.images[1].count(), self.dialog.inner_text()
        return [image.evaluate("image => image.src") for image in self.images]

    def fetch_pixels(self):
        return tuple(self.editor.fetch_pixels(url) for url in self.get_urls())

    def wait_for_next_image(self, action):
        previous_url = self.images[1].get_attribute("src")
        action()
        expect(self.images[1]).not_to_have_attribute("src", previous_url)

    def add_variant(self, button_name, expected_label):
        self.click(button_name)
        expect(self.images[1]).to_have_attribute("alt", expected_label)

    def save_image(self, label):
        """Return the downloaded file's name and its path."""
        with self.page.expect_download() as download:
            self.click(f"Save {label}")
        return download.value.suggested_filename, download.value.path()

    def take_screenshot(self):
        """Return what is on screen in the area of the two images."""
        clip = self.dialog.locator(".tag-surface").bounding_box()
        return Image.open(io.BytesIO(self.page.screenshot(clip=clip))).convert("RGB")


def open_viewer(editor):
    editor.report.get_by_role("button", name=ACTION).click()
    return Viewer(editor)


def fetch_compared_pixels(editor):
    """Return the pixels of the off image and of the on image of a new comparison."""
    viewer = open_viewer(editor)
    pixels = viewer.fetch_pixels()
    viewer.close()
    return pixels
