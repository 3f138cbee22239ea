"""The "Compare off and on" action. The reference for off is a run of the same graph without the TAG node."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support import browser

ACTION = "Compare off and on"
GET_WIPE_FRACTION = """layers => parseFloat(layers.style.getPropertyValue("--tag-wipe")) / layers.offsetWidth"""


@pytest.fixture(scope="module", params=["bundled-classic", "newest-vue"])
def configuration(request):
    return request.param


def open_comparison(editor):
    editor.report.get_by_role("button", name=ACTION).click()
    return editor.page.locator(".tag-dialog")


def close_comparison(editor):
    editor.page.keyboard.press("Escape")
    expect(editor.page.locator(".tag-dialog")).to_have_count(0)


def fetch_shown_pixels(editor):
    """Return the pixels of the off image and of the on image."""
    images = [editor.page.locator(f".tag-layers .tag-{side}") for side in ("off", "on")]
    return tuple(editor.fetch_pixels(image.evaluate("image => image.src")) for image in images)


def run_and_fetch_pixels(editor, title="save"):
    files = editor.run_prompt()[editor.get_node_id(title)]["images"]
    queries = [urlencode({name: file[name] for name in ("filename", "subfolder", "type")}) for file in files]
    return [editor.fetch_pixels(f"{editor.server.url}/view?{query}") for query in queries]


def wait_for_next_image(editor, action):
    image = editor.page.locator(".tag-layers .tag-on")
    previous_url = image.get_attribute("src")
    action()
    expect(image).not_to_have_attribute("src", previous_url)


def get_last_cached_ids(editor):
    (entry,) = editor.fetch_json("/history?max_items=1").values()
    return dict(entry["status"]["messages"])["execution_cached"]["nodes"]


def test_batch_equals_the_last_run_and_a_run_without_tag(editor):
    editor.set_inputs("empty", batch_size=3)
    editor.set_bypassed("tag", True)
    expected_off = run_and_fetch_pixels(editor)
    editor.set_bypassed("tag", False)
    editor.set_inputs("sampler", control_after_generate="randomize")
    seed = editor.get_value("sampler", "seed")
    expected_on = run_and_fetch_pixels(editor)
    assert expected_on != expected_off
    expect(editor.report).to_contain_text("Strengthened")
    prompt, output_files = browser.export_prompt(editor.page), editor.list_output_files()

    dialog = open_comparison(editor)
    assert fetch_shown_pixels(editor) == (expected_off[0], expected_on[0])
    wait_for_next_image(editor, dialog.get_by_role("button", name="Image 3 of 3").click)
    assert fetch_shown_pixels(editor) == (expected_off[2], expected_on[2])
    expect(dialog).to_contain_text(f"Seed: {seed}")
    sampler_id = editor.get_node_id("sampler")
    assert sampler_id in get_last_cached_ids(editor)
    close_comparison(editor)

    open_comparison(editor)
    assert fetch_shown_pixels(editor) == (expected_off[0], expected_on[0])
    assert {sampler_id, f"tag_off_{sampler_id}"} <= set(get_last_cached_ids(editor))
    close_comparison(editor)
    assert browser.export_prompt(editor.page) == prompt
    expect(editor.report).to_contain_text(f"{ACTION}Strengthened")

    # The saving node is still cached, so the same prompt writes no second copy.
    editor.set_inputs("sampler", seed=seed)
    editor.run_prompt()
    assert editor.list_output_files() == output_files


def test_wipe_full_size_and_keyboard(editor):
    page = editor.page
    page.evaluate("() => { app.canvas.selectItems([getNode('tag')]); }")
    dialog = open_comparison(editor)
    layers = dialog.locator(".tag-layers")
    expect(layers.locator("img")).to_have_count(2)
    box = layers.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.up()
    assert layers.evaluate(GET_WIPE_FRACTION) == pytest.approx(0.25, abs=0.01)
    page.keyboard.press("Delete")
    dialog.get_by_role("slider").press("End")
    assert layers.evaluate(GET_WIPE_FRACTION) == pytest.approx(1)
    dialog.get_by_label("Full size").check()
    expect(layers).to_have_css("width", "64px")
    assert page.evaluate("Boolean(getNode('tag'))")


def test_two_nodes_with_linked_values_are_switched_off_together_or_alone(editor):
    editor.add_node("value", "PrimitiveFloat", value=0.9)
    editor.set_inputs("tag", radial=["value", 0])
    editor.add_node("cfg", "TAGCFGModelPatch", model=["tag", 0], strength=["value", 0])
    editor.set_inputs("sampler", model=["cfg", 0])
    editor.page.evaluate("() => { getNode('cfg').collapse(); }")
    expect(editor.report).to_have_count(1)
    shown_pixels = []
    for choice in ("Only this node", "All 2 together"):
        open_comparison(editor).get_by_role("button", name=choice).click()
        shown_pixels.append(fetch_shown_pixels(editor))
        close_comparison(editor)

    (both_on,) = run_and_fetch_pixels(editor)
    editor.set_bypassed("tag", True)
    (one_off,) = run_and_fetch_pixels(editor)
    editor.set_bypassed("cfg", True)
    (both_off,) = run_and_fetch_pixels(editor)
    assert len({both_on, one_off, both_off}) == 3
    assert shown_pixels == [(one_off, both_on), (both_off, both_on)]


def test_sampler_and_guider_nodes_compare_from_the_context_menu(editor):
    (expected_on,) = run_and_fetch_pixels(editor)
    editor.set_bypassed("tag", True)
    (expected_off,) = run_and_fetch_pixels(editor)
    editor.remove_node("tag")
    editor.add_node("euler", "KSamplerSelect", sampler_name="euler")
    editor.add_node("tag", "TAGSampler", position=(520, 160), sampler=["euler", 0], mode="paper", window=["window", 0])
    editor.add_node("guider", "TAGCFGGuider", model=["load", 0], positive=["load", 1], negative=["load", 2], strength=0)
    editor.add_node("noise", "RandomNoise", noise_seed=editor.get_value("sampler", "seed"))
    editor.add_node("sigmas", "BasicScheduler", model=["load", 0], scheduler="simple")
    links = {"noise": ["noise", 0], "guider": ["guider", 0], "sampler": ["tag", 0], "sigmas": ["sigmas", 0]}
    editor.add_node("custom", "SamplerCustomAdvanced", latent_image=["empty", 0], **links)
    editor.set_inputs("decode", samples=["custom", 0])

    for strength, choice in [(0, "Only this node"), (2, "All 2 together")]:
        editor.set_inputs("guider", strength=strength)
        expect(editor.report.first).to_be_visible()
        editor.page.mouse.click(*editor.page.evaluate("app.canvasPosToClientPos([640, 145])"), button="right")
        editor.page.get_by_text(ACTION).and_(editor.page.locator(":not(.tag-button)")).click()
        editor.page.get_by_role("button", name=choice).click()
        off_pixels, on_pixels = fetch_shown_pixels(editor)
        assert off_pixels == expected_off
        assert (on_pixels == expected_on) == (strength == 0)
        close_comparison(editor)


def test_every_kind_of_video_output_plays_and_none_is_saved(editor):
    editor.set_inputs("empty", batch_size=4)
    expected_on = run_and_fetch_pixels(editor)
    editor.remove_node("save")
    editor.add_node("first save", "SaveAndPassImage", images=["decode", 0])
    editor.add_node("sound", "EmptyAudio", duration=1)
    editor.add_node("video", "CreateVideo", images=["first save", 0], audio=["sound", 0], fps=4)
    editor.add_node("with sound", "SaveVideo", video=["video", 0])
    editor.add_node("pass", "PassVideo", video=["video", 0])
    editor.add_node("indirect", "SaveVideo", video=["pass", 0])
    editor.add_node("webm", "SaveWEBM", images=["decode", 0])
    editor.add_node("webp", "SaveAnimatedWEBP", images=["decode", 0])
    output_files = editor.list_output_files()

    dialog = open_comparison(editor)
    for title in ("indirect", "webm", "webp", "with sound"):
        dialog.get_by_label("Result").select_option(f"{title} #{editor.get_node_id(title)}")
        wait_for_next_image(editor, lambda: dialog.get_by_role("slider", name="Frame").press("End"))
        expect(dialog).to_contain_text("Frame 4 of 4")
        off_pixels, on_pixels = fetch_shown_pixels(editor)
        assert on_pixels == expected_on[3] != off_pixels
    wait_for_next_image(editor, dialog.get_by_role("button", name="Play").click)
    editor.page.wait_for_function("document.querySelector('.tag-dialog audio').played.length > 0")
    assert editor.list_output_files() == output_files


def test_dialog_names_what_prevents_a_comparison(editor):
    def expect_warning(text):
        expect(open_comparison(editor).locator(".tag-warning")).to_contain_text(text)
        close_comparison(editor)

    editor.set_inputs("tag", eta=1)
    expect_warning("TAG is already off")
    editor.set_inputs("tag", eta=9)
    expect_warning("TAGModelPatch: Value 9.0 bigger than max of 5.0: eta")
    editor.set_inputs("tag", eta=1.1)
    editor.set_bypassed("tag", True)
    expect_warning("bypassed or muted")
    editor.set_bypassed("tag", False)
    editor.set_inputs("decode", samples=["empty", 0])
    editor.add_node("text", "PreviewAny", source=["sampler", 0])
    expect_warning("No saved or previewed image or video depends on this node")


def test_cancel_stops_only_the_comparison(editor):
    editor.add_node("block", "UntilCancelled", latent=["empty", 0])
    editor.set_inputs("sampler", latent_image=["block", 0])

    def wait_for_queue(running_count, pending_count):
        script = """async (expected) => {
          const { queue_running, queue_pending } = await (await app.api.fetchApi("/queue")).json();
          return queue_running.length === expected[0] && queue_pending.length === expected[1];
        }"""
        browser.wait_until(editor.page, script, [running_count, pending_count])

    editor.queue_prompt()
    dialog = open_comparison(editor)
    wait_for_queue(1, 1)
    with editor.page.expect_response("**/interrupt"):
        dialog.get_by_role("button", name="Cancel").click()
    wait_for_queue(1, 0)

    open_comparison(editor)
    wait_for_queue(1, 1)
    editor.page.evaluate("app.api.clearItems('queue')")
    expect(dialog).to_contain_text("The comparison was cancelled")
    close_comparison(editor)

    editor.page.evaluate("app.api.interrupt(null)")
    expect(open_comparison(editor)).to_contain_text("Making both results")
    close_comparison(editor)
    wait_for_queue(0, 0)


def test_execution_error_is_shown_in_the_dialog(editor):
    editor.set_inputs("window", start_percent=0.9)
    expect(open_comparison(editor).locator(".tag-warning")).to_contain_text("TAGWindow: start_percent must be")
