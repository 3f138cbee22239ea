"""What "Compare off and on" runs. The reference for each image is an ordinary run of the graph."""

import base64
import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from support import browser
from support.editor import on_one_frontend
from support.viewer import ACTION, Viewer, fetch_compared_pixels, open_viewer

# A new draw repeats an earlier one once in a million times.
WILDCARD_TEXT = "裙子 \\{" + "{0|1|2|3|4|5|6|7|8|9}" * 6
GET_WIDGET_VALUES = """Object.fromEntries(
  listNodes().map((node) => [node.title, node.widgets?.map(({ value }) => value)]),
)"""
DROP_IMAGE = """async (base64) => {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  await app.handleFile(new File([bytes], "image.png", { type: "image/png" }));
}"""


@pytest.fixture(scope="module", params=["newest-vue", "bundled-classic"])
def configuration(request):
    return request.param


def get_last_cached_ids(editor):
    return set(dict(editor.fetch_last_job()["status"]["messages"])["execution_cached"]["nodes"])


def add_text(editor, text, **inputs):
    editor.add_node("text", "TextToLatent", text=text, **inputs)
    editor.set_inputs("sampler", latent_image=["text", 0])


def test_batch_equals_the_last_run_and_a_run_without_tag(editor):
    editor.set_inputs("empty", batch_size=3)
    editor.set_bypassed("tag", True)
    expected_off = editor.run_and_fetch_pixels()
    editor.set_bypassed("tag", False)
    editor.set_inputs("sampler", control_after_generate="randomize")
    seed = editor.get_value("sampler", "seed")
    expected_on = editor.run_and_fetch_pixels()
    assert expected_on != expected_off
    expect(editor.report).to_contain_text("Strengthened")
    prompt, output_files = browser.export_prompt(editor.page), editor.list_output_files()

    viewer = open_viewer(editor)
    assert viewer.fetch_pixels() == (expected_off[0], expected_on[0])
    viewer.wait_for_next_image(viewer.get_button("Image 3 of 3").click)
    assert viewer.fetch_pixels() == (expected_off[2], expected_on[2])
    expect(viewer.dialog).to_contain_text(f"Seed: {seed}")
    sampler_id = editor.get_node_id("sampler")
    assert sampler_id in get_last_cached_ids(editor)
    viewer.close()

    assert fetch_compared_pixels(editor) == (expected_off[0], expected_on[0])
    assert {sampler_id, f"tag_off_{sampler_id}"} <= get_last_cached_ids(editor)
    assert browser.export_prompt(editor.page) == prompt
    expect(editor.report).to_contain_text(f"{ACTION}Strengthened")

    # The saving node is still cached, so the same prompt writes no second copy.
    editor.set_inputs("sampler", seed=seed)
    editor.run_prompt()
    assert editor.list_output_files() == output_files


def test_off_is_the_shown_image_after_adding_tag_cancelling_moving_and_reloading(editor):
    page = editor.page
    editor.remove_node("tag")
    editor.remove_node("window")
    add_text(editor, WILDCARD_TEXT)
    editor.set_inputs("sampler", model=["load", 0], control_after_generate="randomize")
    editor.run_prompt()
    (shown_pixels,) = editor.run_and_fetch_pixels()

    editor.add_node("tag", "TAGModelPatch", position=(520, 160), model=["load", 0], mode="paper")
    editor.set_inputs("sampler", model=["tag", 0])
    assert fetch_compared_pixels(editor)[0] == shown_pixels

    editor.add_node("block", "UntilCancelled", latent=["text", 0])
    editor.set_inputs("sampler", latent_image=["block", 0])
    editor.queue_prompt()
    editor.cancel_running_job()
    editor.set_inputs("sampler", latent_image=["text", 0])
    assert fetch_compared_pixels(editor)[0] == shown_pixels

    editor.convert_to_subgraph("group", ["sampler", "text"])
    assert fetch_compared_pixels(editor)[0] == shown_pixels

    # The frontend restores a saved workflow at once, and stores a draft only after a delay.
    editor.save_workflow()
    page.route("**/i18n", lambda route: route.fulfill(status=503))
    try:
        browser.reload_page(page)
        page.wait_for_function("getNode('group')")
        editor.reset_view()
        # The request for translations has failed too, and the panel is still there.
        assert fetch_compared_pixels(editor)[0] == shown_pixels
    finally:
        page.unroute("**/i18n")
    # The frontend logs errors of its own as it starts.
    page.errors[:] = [error for error in page.errors if "/extensions/comfyui-tag/" in error]


@on_one_frontend
def test_edits_since_the_run_apply(editor):
    """The seed goes from 1 to 2 by itself, and the user makes the same change to eta."""
    editor.set_inputs("tag", eta=2)
    editor.set_inputs("sampler", seed=1, control_after_generate="increment")
    (expected_on,) = editor.run_and_fetch_pixels()
    (expected_on_typed_seed,) = editor.run_and_fetch_pixels()
    editor.set_inputs("tag", eta=1)
    editor.set_inputs("sampler", seed=1)
    editor.run_prompt()
    assert editor.get_value("sampler", "seed") == 2
    editor.set_inputs("tag", eta=2)
    assert fetch_compared_pixels(editor)[1] == expected_on

    editor.set_inputs("sampler", seed=7)
    editor.run_prompt()
    editor.set_inputs("sampler", seed=2)
    assert fetch_compared_pixels(editor)[1] == expected_on_typed_seed != expected_on


def test_seed_from_a_primitive_is_restored(editor):
    editor.add_node("primitive", "PrimitiveNode")
    editor.set_inputs("sampler", seed=["primitive", 0])
    editor.set_inputs("primitive", control_after_generate="randomize")
    seed = editor.get_value("primitive", "seed")
    (shown_pixels,) = editor.run_and_fetch_pixels()
    assert editor.get_value("primitive", "seed") != seed
    assert fetch_compared_pixels(editor)[1] == shown_pixels


@on_one_frontend
def test_later_jobs_that_made_another_image_or_none_are_ignored(editor):
    """The first is a run of one unrelated output, and the second is from another tab with the same workflow id."""
    editor.set_inputs("sampler", control_after_generate="randomize")
    editor.add_node("unrelated", "PreviewAny", source=["empty", 0])
    (shown_pixels,) = editor.run_and_fetch_pixels()
    editor.page.evaluate("id => app.queuePrompt(0, 1, [id])", editor.get_node_id("unrelated"))
    browser.load_workflow(editor.page, browser.serialize_workflow(editor.page))
    assert editor.run_and_fetch_pixels() != [shown_pixels]
    expect(editor.report).to_contain_text("Strengthened")
    editor.execute_command("Workspace.PreviousOpenedWorkflow")
    expect(editor.report).to_contain_text("Not used in the last run")
    assert fetch_compared_pixels(editor)[1] == shown_pixels


@on_one_frontend
def test_edited_wildcard_text_is_drawn_once(editor):
    add_text(editor, WILDCARD_TEXT)
    (shown_pixels,) = editor.run_and_fetch_pixels()
    editor.set_inputs("text", text=f"red {WILDCARD_TEXT}")
    pixels = fetch_compared_pixels(editor)
    assert shown_pixels not in pixels
    assert fetch_compared_pixels(editor) == pixels


@on_one_frontend
def test_value_drawn_on_submission_is_kept_for_later_variants(editor):
    add_text(editor, "dress", variation=-1)
    viewer = open_viewer(editor)
    viewer.add_variant("Stronger", "eta 1.2")
    assert editor.get_node_id("text") in get_last_cached_ids(editor)


def test_each_saved_file_remakes_its_own_image(editor):
    add_text(editor, WILDCARD_TEXT)
    editor.add_node("value", "PrimitiveFloat", value=0.99)
    editor.set_inputs("tag", radial=["value", 0])
    editor.set_inputs("sampler", control_after_generate="randomize")
    seed = editor.get_value("sampler", "seed")
    editor.convert_to_subgraph("group", ["text", "decode"])
    editor.run_prompt()
    values = editor.page.evaluate(GET_WIDGET_VALUES)
    viewer = open_viewer(editor)
    viewer.add_variant("Stronger", "eta 1.2")
    shown_pixels = viewer.fetch_pixels()
    files = [viewer.save_image(label) for label in ("TAG off", "eta 1.2")]
    viewer.close()
    assert [name for name, _ in files] == [f"TAG_off_seed_{seed}.png", f"TAG_eta_1.2_seed_{seed}.png"]
    assert editor.page.evaluate(GET_WIDGET_VALUES) == values

    for (_, path), expected_pixels in zip(files, shown_pixels, strict=True):
        image = Image.open(path)
        assert image.tobytes() == expected_pixels
        editor.page.evaluate(DROP_IMAGE, base64.b64encode(path.read_bytes()).decode())
        browser.assert_exports(editor.page, json.loads(image.info["prompt"]))
        assert editor.run_and_fetch_pixels() == [expected_pixels]


def test_use_this_writes_to_the_widget_that_supplies_the_value(editor):
    editor.add_node("value", "PrimitiveFloat", value=1.2)
    editor.set_inputs("tag", eta=["value", 0])
    viewer = open_viewer(editor)
    viewer.add_variant("Weaker", "eta 1.1")
    viewer.click("Use this")
    assert editor.get_value("value", "value") == 1.1

    editor.convert_to_subgraph("group", ["tag"])
    editor.remove_node("value")  # The subgraph node now shows eta as its own widget.
    editor.set_inputs("group", eta=1.4)
    editor.open_subgraph("group", "tag")
    viewer = open_viewer(editor)
    viewer.add_variant("Stronger", "eta 1.8")
    expected_pixels = viewer.fetch_pixels()[1]
    viewer.click("Use this")
    assert editor.get_value("group", "eta") == 1.8
    assert editor.run_and_fetch_pixels() == [expected_pixels]


@on_one_frontend
def test_two_nodes_with_linked_values_are_switched_off_together_or_alone(editor):
    editor.add_node("value", "PrimitiveFloat", value=0.9)
    editor.set_inputs("tag", radial=["value", 0])
    editor.add_node("cfg", "TAGCFGModelPatch", model=["tag", 0], strength=["value", 0])
    editor.set_inputs("sampler", model=["cfg", 0])
    editor.page.evaluate("() => { getNode('cfg').collapse(); }")
    expect(editor.report).to_have_count(1)
    shown_pixels = []
    for choice in ("Only this node", "All 2 together"):
        viewer = open_viewer(editor)
        viewer.click(choice)
        shown_pixels.append(viewer.fetch_pixels())
        if choice == "All 2 together":
            # Writing strength to the primitive would change radial too.
            expect(viewer.dialog).to_contain_text("A link supplies the value")
            expect(viewer.get_button("Stronger")).to_be_disabled()
        viewer.close()

    (both_on,) = editor.run_and_fetch_pixels()
    editor.set_bypassed("tag", True)
    (one_off,) = editor.run_and_fetch_pixels()
    editor.set_bypassed("cfg", True)
    (both_off,) = editor.run_and_fetch_pixels()
    assert len({both_on, one_off, both_off}) == 3
    assert shown_pixels == [(one_off, both_on), (both_off, both_on)]


def test_sampler_and_guider_nodes_compare_from_the_context_menu(editor):
    (expected_on,) = editor.run_and_fetch_pixels()
    editor.set_bypassed("tag", True)
    (expected_off,) = editor.run_and_fetch_pixels()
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
        viewer = Viewer(editor)
        viewer.click(choice)
        off_pixels, on_pixels = viewer.fetch_pixels()
        assert off_pixels == expected_off
        assert (on_pixels == expected_on) == (strength == 0)
        viewer.close()


def test_dialog_names_what_prevents_a_comparison(editor):
    def expect_warning(text):
        viewer = open_viewer(editor)
        expect(viewer.dialog.locator(".tag-warning")).to_contain_text(text)
        viewer.close()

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
    # This is last, because an older frontend leaves its own error dialog open.
    editor.set_inputs("decode", samples=["sampler", 0])
    editor.set_inputs("window", start_percent=0.9)
    expect_warning("TAGWindow: start_percent must be")


@on_one_frontend
def test_cancel_stops_only_the_comparison_and_uses_no_deprecated_route(editor):
    page = editor.page
    editor.add_node("block", "UntilCancelled", latent=["empty", 0])
    editor.set_inputs("sampler", latent_image=["block", 0], control_after_generate="randomize")
    has_jobs_route = page.request.post(f"{editor.server.url}/api/jobs/cancel", data={"job_ids": []}).status != 405
    seed = editor.get_value("sampler", "seed")
    editor.queue_prompt()
    viewer = open_viewer(editor)
    editor.wait_for_queue(1, 1)
    # The running job is the one whose preview the user sees.
    (pending_item,) = editor.fetch_json("/queue")["queue_pending"]
    assert pending_item[2][editor.get_node_id("sampler")]["inputs"]["seed"] == seed

    posted_urls = []

    def record_request(request):
        if request.method == "POST" and request.url.endswith(("/cancel", "/queue", "/interrupt")):
            posted_urls.append(request.url.removeprefix(editor.server.url))

    expected_urls = [
        f"/api/jobs/{pending_item[1]}/cancel",
        *([] if has_jobs_route else ["/api/queue", "/api/interrupt"]),
    ]
    page.on("request", record_request)
    with page.expect_response(f"**{expected_urls[-1]}"):
        viewer.click("Cancel")
    editor.wait_for_queue(1, 0)
    page.remove_listener("request", record_request)
    assert posted_urls == expected_urls

    open_viewer(editor)
    editor.wait_for_queue(1, 1)
    page.evaluate("app.api.clearItems('queue')")
    expect(viewer.dialog).to_contain_text("The comparison was cancelled")
    viewer.close()

    editor.cancel_running_job()
    expect(open_viewer(editor).dialog).to_contain_text("Making both results")
    viewer.close()
    editor.wait_for_queue(0, 0)
