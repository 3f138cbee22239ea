"""What depends on the node renderer: the panels' layout and pointer handling, on every frontend and renderer."""

import re

import pytest
from playwright.sync_api import expect

from comfyui_tag.nodes.core import Window
from support import browser
from support.viewer import open_viewer

CURVE_MATCHES = """(weights) => {
  const path = [...document.querySelectorAll(".tag-curve path")].at(-1);
  // The fill lies under the curve, and y runs downwards from a weight of 1.
  const isUnderCurve = (x, weight) => path.isPointInFill(new DOMPoint(x, 1 - weight));
  return path && weights.every(([x, y]) => !isUnderCurve(x, y + 0.02) && (y < 0.03 || isUnderCurve(x, y - 0.02)));
}"""
CAPTURE_UNDO_STATE = """() => {
  const tracker = app.extensionManager.workflow.activeWorkflow.changeTracker;
  (tracker.captureCanvasState ?? tracker.checkState).call(tracker);
}"""
PANEL_FITS = """() => {
  const panel = document.querySelector(".tag-report");
  return panel.firstChild.offsetHeight <= panel.offsetHeight && panel.scrollWidth <= panel.clientWidth;
}"""


@pytest.fixture(scope="module", params=["bundled", "newest"])
def configuration(request):
    return f"{request.param}-classic"


@pytest.fixture(params=["classic", "vue"], autouse=True)
def renderer(request, shared_editor):
    """Switching the renderer is much faster than loading the frontend again. It precedes the `editor` fixture."""
    shared_editor.set_renderer(request.param)


def wait_for_curve(page, window):
    percents = [(index + 0.5) / 40 for index in range(40)]
    page.wait_for_function(CURVE_MATCHES, arg=[[percent, window.compute_weight(percent)] for percent in percents])


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_curve_follows_edit_undo_and_paste(editor):
    page = editor.page
    wait_for_curve(page, Window())
    page.evaluate(CAPTURE_UNDO_STATE)
    editor.type_values("window", start_percent=0.2)
    wait_for_curve(page, Window(0.2, 0.6, 0))
    page.evaluate(CAPTURE_UNDO_STATE)
    editor.execute_command("Comfy.Undo")
    wait_for_curve(page, Window())
    editor.type_values("window", start_percent=0.1, fade=0.8)
    wait_for_curve(page, Window(0.1, 0.6, 0.8))

    page.evaluate("() => { app.canvas.copyToClipboard([getNode('window')]); app.canvas.pasteFromClipboard(); }")
    expect(page.locator(".tag-curve path")).to_have_count(2)
    wait_for_curve(page, Window(0.1, 0.6, 0.8))


def test_report_fits_and_is_not_serialized(editor):
    page = editor.page
    editor.run_prompt()
    expect(editor.report).to_contain_text("Strengthened large shapes and colour on steps 1 to 12 of 20.")
    expect(page.locator(".tag-bar")).to_have_count(12)
    page.wait_for_function(PANEL_FITS)
    values = {node["type"]: node.get("widgets_values") for node in browser.serialize_workflow(page)["nodes"]}
    assert (values["TAGModelPatch"], values["TAGWindow"]) == ([1.1, 1, "paper"], [0, 0.6, 0, "noise schedule"])
    inputs = {node["class_type"]: set(node["inputs"]) for node in browser.export_prompt(page).values()}
    assert inputs["TAGModelPatch"] == {"model", "eta", "radial", "mode", "window"}
    assert inputs["TAGWindow"] == {"start_percent", "end_percent", "fade", "measure"}

    editor.type_values("window", start_percent=0.56, end_percent=0.59)
    editor.run_prompt()
    warning = page.locator(".tag-report .tag-warning")
    expect(warning).to_contain_text("the TAG Window, 0.56 to 0.59, falls between two steps.Widen it")
    page.wait_for_function(PANEL_FITS)


def test_sweep_report_names_each_value_and_fits(editor):
    editor.remove_node("tag")
    editor.add_node("sweep", "TAGSweep", position=(520, 100), model=["load", 0], values="1.05, 1.2")
    editor.set_inputs("sweep", rule="step rule, paper")
    editor.set_inputs("sampler", model=["sweep", 0])
    editor.run_prompt()
    expected_lines = [re.compile(text) for text in ("^Strengthened.*eta 1.05", "^Strengthened.*eta 1.2")]
    expect(editor.page.locator(".tag-line")).to_have_text(expected_lines)
    editor.page.wait_for_function(PANEL_FITS)


def test_sweep_eta_is_enabled_only_for_a_radial_rule(editor):
    if editor.uses_vue_nodes and not editor.page.evaluate("'widgetId' in getWidget('tag', 'eta')"):
        pytest.skip("this frontend's Vue nodes ignore a widget's `disabled`")
    editor.add_node("sweep", "TAGSweep", position=(900, 100))
    editor.page.evaluate("() => { getNode('sweep').showAdvanced = true; }")
    field = editor.page.locator(f"[data-node-id='{editor.get_node_id('sweep')}'] input").last
    for inputs, is_enabled in [
        ({"second_rule": "radial, paper"}, False),
        ({"second_values": "0.99"}, True),
        ({"second_rule": "step rule, paper"}, False),
        ({"rule": "radial, auto"}, True),
    ]:
        editor.set_inputs("sweep", **inputs)
        if editor.uses_vue_nodes:
            expect(field).to_be_enabled(enabled=is_enabled)
        else:
            script = "isEnabled => getWidget('sweep', 'eta').computedDisabled === !isEnabled"
            editor.page.wait_for_function(script, arg=is_enabled)


def test_radial_accepts_three_decimals(editor):
    editor.page.evaluate("() => { getNode('tag').showAdvanced = true; }")
    editor.page.wait_for_function("document.body.innerText.includes('radial') || getWidget('tag', 'radial').y > 0")
    editor.type_values("tag", radial=0.985)
    assert browser.export_prompt(editor.page)[editor.get_node_id("tag")]["inputs"]["radial"] == pytest.approx(0.985)


def test_drag_and_zoom_pass_through_the_panel(editor):
    page = editor.page
    x, y = get_center(editor.report.get_by_text("After a run"))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y + 30, steps=4)
    # A Vue node moves on the next animation frame, which releasing the button would cancel.
    page.wait_for_function("getNode('tag').pos[0] > 540")
    page.mouse.up()
    page.mouse.move(*get_center(editor.report.get_by_text("After a run")))
    page.mouse.wheel(0, -200)
    page.wait_for_function("app.canvas.ds.scale > 1")


def test_compare_button_and_report_work_inside_a_subgraph(editor):
    editor.convert_to_subgraph("group", ["tag", "sampler"])
    editor.open_subgraph("group", "tag")
    editor.run_prompt()
    expect(editor.report).to_contain_text("on steps 1 to 12 of 20")
    viewer = open_viewer(editor)
    off_pixels, on_pixels = viewer.fetch_pixels()
    assert off_pixels != on_pixels
    expect(viewer.dialog.locator(".tag-summary")).to_contain_text("on steps 1 to 12 of 20")

    # Space pans the canvas. It must not press the button again.
    viewer.close()
    editor.page.keyboard.press("Space")
    assert viewer.dialog.count() == 0


def test_use_this_is_one_undo_step(editor):
    page = editor.page
    editor.add_node("cfg", "TAGCFGModelPatch", model=["tag", 0], strength=0.5)
    editor.set_inputs("sampler", model=["cfg", 0])
    page.evaluate("() => { getNode('cfg').collapse(); }")
    expect(editor.report).to_have_count(1)
    editor.run_prompt()
    expect(editor.report).to_contain_text("Strengthened")
    page.wait_for_function(PANEL_FITS)
    viewer = open_viewer(editor)
    viewer.click("All 2 together")
    viewer.add_variant("Stronger", "eta 1.2, strength 1")
    viewer.click("Use this")
    expect(viewer.dialog).to_have_count(0)
    assert (editor.get_value("tag", "eta"), editor.get_value("cfg", "strength")) == (1.2, 1)
    if editor.uses_vue_nodes:
        field = page.locator(f"[data-node-id='{editor.get_node_id('tag')}'] input").first
        expect(field).to_have_value(re.compile(r"^1\.20?$"))

    # A node that grew for this notice would be a second undo step.
    expect(editor.report).to_contain_text("Out of date")
    page.evaluate(CAPTURE_UNDO_STATE)
    page.keyboard.press("Control+z")
    page.wait_for_function("getNode('tag') && getWidget('tag', 'eta').value === 1.1")
    assert editor.get_value("cfg", "strength") == 0.5
