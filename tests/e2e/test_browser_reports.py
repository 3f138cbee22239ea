"""Which job a report panel shows, when it is stale, and its wording."""

import json
import re
import uuid

import pytest
from playwright.sync_api import expect

from support import browser
from support.editor import on_one_frontend

EFFECT = "Strengthened large shapes and colour on steps 1 to 12 of 20."
STALE = "Out of date"
# A snapshot serializes each object value once. The calls of one poll are synchronous, so they precede a microtask.
COUNT_READS_PER_POLL = """() => new Promise((resolve) => {
  let readCount = 0;
  getWidget("save", "filename_prefix").value = {
    toJSON() {
      if (new Error().stack.includes("takeSnapshot") && ++readCount === 1) queueMicrotask(() => resolve(readCount));
    },
  };
})"""


@pytest.fixture(scope="module", params=["newest-vue", "bundled-classic"])
def configuration(request):
    return request.param


def expect_current(editor, text=EFFECT):
    """The text must follow the button directly, with no status line between them."""
    expect(editor.report).to_contain_text(f"Compare off and on{text}")


def expect_stale_until_reverted(editor, title, name, value):
    original_value = editor.get_value(title, name)
    editor.set_inputs(title, **{name: value})
    expect(editor.report).to_contain_text(STALE)
    editor.set_inputs(title, **{name: original_value})
    expect_current(editor)


def drop_workflow(editor, workflow):
    script = "text => app.handleFile(new File([text], 'result.json', { type: 'application/json' }))"
    editor.page.evaluate(script, json.dumps(workflow))
    editor.reset_view()


def queue_blocked_job(editor):
    editor.add_node("block", "UntilCancelled", latent=["empty", 0])
    editor.set_inputs("sampler", latent_image=["block", 0])
    editor.queue_prompt()
    expect(editor.report).to_contain_text("Running")


def test_any_upstream_edit_makes_the_report_stale(editor):
    editor.add_node("reroute", "Reroute", input=["window", 0])
    editor.add_node("eta", "PrimitiveFloat", value=1.2)
    editor.set_inputs("tag", window=["reroute", 0], eta=["eta", 0])
    editor.run_prompt()
    expect_current(editor)
    edits = [("tag", "mode", "auto"), ("window", "fade", 0.5), ("eta", "value", 1.3)]
    for title, name, value in [*edits, ("sampler", "steps", 8), ("sampler", "seed", 1)]:
        expect_stale_until_reverted(editor, title, name, value)
    editor.set_inputs("sampler", model=["load", 0])
    expect(editor.report).to_contain_text(STALE)
    editor.set_inputs("sampler", model=["tag", 0])
    expect_current(editor)
    editor.remove_node("sampler")
    expect(editor.report).to_contain_text(STALE)


def test_advanced_seed_and_unrelated_edits_keep_the_report_current(editor):
    editor.set_inputs("sampler", control_after_generate="randomize")
    editor.add_node("note", "Note")
    queued_seed = editor.get_value("sampler", "seed")
    editor.run_prompt()
    assert editor.get_value("sampler", "seed") != queued_seed
    editor.set_inputs("save", filename_prefix="other")
    editor.set_inputs("note", text="edited")
    editor.add_node("preview", "PreviewImage", images=["decode", 0])
    # The round trip proves that the panel has been updated since the edits.
    expect_stale_until_reverted(editor, "sampler", "cfg", 2)


def test_edits_across_a_subgraph_boundary_make_the_report_stale(editor):
    editor.add_node("eta", "PrimitiveFloat", value=1.2)
    editor.set_inputs("tag", eta=["eta", 0])
    editor.convert_to_subgraph("group", ["tag"])
    editor.remove_node("eta")  # The subgraph node now shows eta as its own widget.
    editor.open_subgraph("group", "tag")
    editor.run_prompt()
    expect_current(editor)
    expect_stale_until_reverted(editor, "window", "fade", 0.5)
    expect_stale_until_reverted(editor, "group", "eta", 1.4)
    editor.set_bypassed("group", True)
    expect(editor.report).to_contain_text(STALE)


def test_another_file_with_the_same_name_does_not_inherit_the_report(editor):
    first_workflow = browser.serialize_workflow(editor.page)
    editor.set_inputs("sampler", steps=8)
    second_workflow = browser.serialize_workflow(editor.page)
    drop_workflow(editor, first_workflow)
    editor.run_prompt()
    expect_current(editor)
    drop_workflow(editor, second_workflow)
    # A frontend either reuses the tab or opens a new one.
    expect(editor.report).to_contain_text(re.compile(f"{STALE}|After a run"))


@on_one_frontend
def test_unused_node_and_cancelled_job_show_no_earlier_report(editor):
    editor.run_prompt()
    expect_current(editor)
    editor.set_bypassed("tag", True)
    editor.run_prompt()
    expect(editor.report).to_have_text("Compare off and onNot used in the last run.")
    editor.set_bypassed("tag", False)
    queue_blocked_job(editor)
    editor.page.evaluate("app.api.interrupt(null)")
    expect(editor.report).to_have_text("Compare off and onThe last run was cancelled or failed.")


def test_tabs_with_equal_ids_get_their_own_jobs(editor):
    workflow = browser.serialize_workflow(editor.page) | {"id": str(uuid.uuid4())}
    queue_blocked_job(editor)
    for step_count in (10, 30):
        browser.load_workflow(editor.page, workflow)
        editor.reset_view()
        expect(editor.report).to_contain_text("After a run")
        editor.set_inputs("sampler", steps=step_count)
        editor.queue_prompt()
    editor.page.evaluate("app.api.interrupt(null)")
    expect_current(editor, "Strengthened large shapes and colour on steps 1 to 18 of 30.")
    editor.execute_command("Workspace.PreviousOpenedWorkflow")
    expect_current(editor, "Strengthened large shapes and colour on steps 1 to 6 of 10.")
    assert "tag_submission_id" not in browser.serialize_workflow(editor.page)["extra"]


def test_workflow_from_a_saved_image_gets_its_own_cached_report(editor):
    with editor.page.expect_request("**/prompt") as request:
        editor.run_prompt()
    saved_workflow = request.value.post_data_json["extra_data"]["extra_pnginfo"]["workflow"]
    assert "tag_submission_id" in saved_workflow["extra"]
    browser.load_workflow(editor.page, saved_workflow)
    editor.reset_view()
    expect(editor.report).to_contain_text("After a run")
    assert "tag_submission_id" not in browser.serialize_workflow(editor.page)["extra"]
    editor.run_prompt()
    expect_current(editor)


@on_one_frontend
def test_each_sampler_has_a_line_with_its_title_as_text(editor):
    editor.add_sampler("<b>Refine</b>", model=["tag", 0], latent_image=["sampler", 0], denoise=0.3)
    editor.set_inputs("decode", samples=["<b>Refine</b>", 0])
    editor.run_prompt()
    expected_lines = [re.compile(r"^Strengthened.*sampler #"), re.compile(r"^⚠ Nothing changed.*<b>Refine</b> #")]
    expect(editor.page.locator(".tag-line")).to_have_text(expected_lines)


@on_one_frontend
def test_copy_executed_by_a_loop_reports_to_the_original(editor):
    editor.add_node("loop", "RunsCopies", model=["load", 0])
    editor.set_inputs("decode", samples=["empty", 0])
    editor.add_node("end", "PreviewAny", source=["loop", 0])
    editor.run_prompt()
    expect_current(editor)


@on_one_frontend
def test_bars_have_a_fixed_logarithmic_scale(editor):
    heights = []
    for eta in (1.01, 2):
        editor.set_inputs("tag", eta=eta)
        expect(editor.report).to_contain_text(re.compile(f"{STALE}|After a run"))
        editor.run_prompt()
        expect_current(editor)
        heights.append(float(editor.page.locator(".tag-bar").first.get_attribute("height")))
    assert heights[1] - heights[0] == pytest.approx(0.5, abs=0.01)  # Two of the four decades.


@on_one_frontend
def test_curve_says_why_it_cannot_be_drawn(editor):
    editor.set_inputs("window", start_percent=0.9)
    expect(editor.page.locator(".tag-curve")).to_contain_text("must not be above")
    editor.add_node("start", "PrimitiveFloat")
    editor.set_inputs("window", start_percent=["start", 0])
    expect(editor.page.locator(".tag-curve")).to_contain_text("a link supplies start_percent")


@pytest.mark.parametrize(("theme", "sign"), [("light", -1), ("dark", 1)])
def test_text_contrasts_with_the_background(editor, theme, sign):
    editor.set_setting("Comfy.ColorPalette", theme)
    script = """(sign) => {
      const { color, backgroundColor } = getComputedStyle(document.querySelector(".tag-report"));
      const getGreen = (rgb) => rgb.match(/\\d+/g)[1];
      return sign * (getGreen(color) - getGreen(backgroundColor)) > 120;
    }"""
    editor.page.wait_for_function(script, arg=sign)


def test_properties_panel_shows_no_internal_widget_name(editor):
    editor.page.evaluate("() => { app.canvas.selectItems([getNode('tag')]); }")
    toggle = editor.page.get_by_role("button", name="Toggle properties panel").first
    if editor.frontend == "bundled" and not toggle.count():
        pytest.skip("this frontend has no properties panel")
    toggle.click()
    properties_panel = editor.page.get_by_test_id("properties-panel")
    expect(properties_panel).to_contain_text("eta")
    expect(properties_panel).not_to_contain_text("tag_")
    toggle.click()


def test_search_lists_the_expected_node_first(editor):
    page = editor.page
    page.mouse.dblclick(750, 740)
    # On the bundled frontend, the search field is an option with no text.
    options = page.get_by_role("option").filter(has_text=re.compile(r"\S"))
    pack_options = options.filter(has_text="Tangential Amplifying Guidance")
    page.locator("input:focus").fill("TAG")
    expect(pack_options).to_have_count(8)
    page.locator("input:focus").fill("TAG Model")
    expect(options.first).to_contain_text("TAG Model Patch")
    # Aliases need a ComfyUI that has them, and a frontend that reads them.
    if editor.fetch_json("/object_info/TAGSweep")["TAGSweep"].get("search_aliases"):
        page.locator("input:focus").fill("compare")
        expect(pack_options).to_have_text([re.compile("TAG Sweep")])
    # The bundled frontend throws if its search closes with text in the field.
    page.locator("input:focus").fill("")
    page.keyboard.press("Escape")


def test_panels_follow_the_language_setting(editor):
    editor.add_node("start", "PrimitiveFloat")
    editor.run_prompt()
    expect_current(editor)
    try:
        editor.set_setting("Comfy.Locale", "zh")
        expect(editor.page.locator(".tag-curve:visible")).to_contain_text("噪声")
        expect(editor.report).to_contain_text(re.compile("^对比关闭与开启在第 1 至 12 步.共 20 步.加强了大形体"))
        editor.set_inputs("window", start_percent=["start", 0])
        expect(editor.page.locator(".tag-curve:visible")).to_contain_text("开始位置 由连线提供")
    finally:
        editor.set_setting("Comfy.Locale", "en")


@on_one_frontend
def test_causes_and_remarks_have_a_next_step(editor):
    editor.set_inputs("tag", eta=1)
    editor.run_prompt()
    expect_current(editor, "Nothing changed: TAG is switched off.Raise eta above 1")
    expect(editor.report.locator(".tag-warning")).to_have_count(0)

    editor.remove_node("tag")
    editor.add_node("tag", "TAGCFGModelPatch", position=(520, 160), model=["load", 0])
    editor.add_node("late", "ConditioningSetTimestepRange", conditioning=["load", 2], start=0.27)
    editor.set_inputs("sampler", model=["tag", 0], negative=["late", 0])
    editor.run_prompt()
    expect(editor.report).to_contain_text("of 20, the negative prompt wasn't in use.Use cfg above 1")


@on_one_frontend
def test_failed_request_is_not_shown_as_a_failed_run(editor):
    editor.page.route("**/tag/reports/**", lambda route: route.fulfill(status=503))
    try:
        editor.run_prompt()
        expect(editor.report).to_contain_text("The report couldn't be loaded (HTTP 503)")
    finally:
        editor.page.unroute("**/tag/reports/**")
    # Any change to the queue sends the "status" event, on which the request is repeated.
    editor.page.evaluate("app.api.clearItems('queue')")
    expect_current(editor)
    editor.page.errors[:] = [error for error in editor.page.errors if "503" not in error]


@on_one_frontend
def test_panels_share_one_snapshot(editor):
    editor.add_node("cfg", "TAGCFGModelPatch", position=(970, 160), model=["tag", 0])
    editor.set_inputs("sampler", model=["cfg", 0])
    editor.run_prompt()
    expect(editor.page.locator(".tag-line")).to_have_count(2)
    assert editor.page.evaluate(COUNT_READS_PER_POLL) == 1
