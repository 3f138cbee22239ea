"""Each bundled workflow, in a laptop-sized window with a side panel open."""

import json
from itertools import combinations
from typing import NamedTuple

import pytest

from support import browser, bundled

GET_NODE_BOUNDS = "app.graph.nodes.map(node => [node.title, ...node.getBounding()])"
GET_EXPANDED_CORE_NODE_INDICES = """[...app.graph.nodes.entries()]
  .filter(([, node]) => !node.collapsed && !/^(TAG|MarkdownNote)/.test(node.type))
  .map(([index]) => index)"""
# The frontend fits the view to the graph in the frames after loading it.
IS_GRAPH_IN_VIEW = """app.graph.nodes.every(node => {
  const [left, top, width, height] = app.canvas.visible_area;
  const [x, y] = node.pos;
  return x >= left && y >= top && x + node.size[0] <= left + width && y <= top + height;
})"""
IS_REPORT_SHOWN_IN_FULL = """() => {
  const report = document.querySelector(".tag-report");
  return report.innerText.includes("Added fine detail") && report.scrollHeight <= report.clientHeight;
}"""
RESULT_TITLES = {"tag_compare": {"Comparison"}, "tag_inspect": {"TAG Inspect", "Radial", "Tangential"}}
WIDGET_HEIGHT = 24


class NodeBounds(NamedTuple):
    title: str
    left: float
    top: float
    width: float
    height: float

    def overlaps(self, other):
        overlaps_horizontally = self.left < other.left + other.width and other.left < self.left + self.width
        overlaps_vertically = self.top < other.top + other.height and other.top < self.top + self.height
        return overlaps_horizontally and overlaps_vertically


@pytest.fixture(scope="module", params=["bundled", "newest"])
def page(request, chromium, servers):
    with browser.open_frontend(chromium, servers[request.param], size=(1366, 768)) as opened_page:
        opened_page.route("**/api/prompt", shrink_queued_prompt)
        opened_page.evaluate("app.extensionManager.command.execute('Workspace.ToggleSidebarTab.node-library')")
        yield opened_page


def shrink_queued_prompt(route):
    if route.request.method != "POST":
        route.continue_()
        return
    body = route.request.post_data_json
    bundled.shrink_prompt(body["prompt"])
    route.continue_(post_data=json.dumps(body))


def open_template(page, name):
    """Make the call that a card in the template browser makes, without rendering that dialog for each template."""
    bundled.skip_if_too_old(name, page.evaluate("Object.keys(LiteGraph.registered_node_types)"))
    page.errors.clear()
    script = "([workflow, name]) => app.loadGraphData(workflow, true, true, name, { openSource: 'template' })"
    page.evaluate(script, [bundled.load_workflow(name), name])
    page.wait_for_function(IS_GRAPH_IN_VIEW)


def get_node_bounds(page):
    page.evaluate("app.canvas.draw(true, true)")  # Drawing updates the bounds and `low_quality`.
    return [NodeBounds(*values) for values in page.evaluate(GET_NODE_BOUNDS)]


def assert_no_overlaps(page, core_node_growth=0):
    bounds = get_node_bounds(page)
    for index in page.evaluate(GET_EXPANDED_CORE_NODE_INDICES):
        bounds[index] = bounds[index]._replace(height=bounds[index].height + core_node_growth)
    assert [(first.title, second.title) for first, second in combinations(bounds, 2) if first.overlaps(second)] == []


def run_to_saved_file(page):
    page.evaluate("app.extensionManager.command.execute('Comfy.QueuePrompt')")
    has_saved_file = "app.nodeOutputs[app.graph.nodes.find(node => node.type.startsWith('Save')).id]?.images.length"
    page.wait_for_function(has_saved_file, timeout=120_000)


def test_template_browser_lists_every_template_and_opens_one(page):
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    page.get_by_role("dialog").get_by_text(bundled.PACK_NAME).first.dispatch_event("click")
    for name in bundled.WORKFLOW_NAMES:
        page.get_by_test_id(f"template-workflow-{name}").wait_for(state="attached")
    page.get_by_test_id("template-workflow-tag_sdxl").dispatch_event("click")
    page.get_by_test_id("template-workflows-content").wait_for(state="hidden")
    page.locator(".tiptap", has_text="Start here").wait_for()
    browser.assert_exports(page, bundled.load_api_workflow("tag_sdxl"))


@pytest.mark.parametrize("name", bundled.WORKFLOW_NAMES)
def test_template_opens_legibly_and_exports_its_api_file(page, name):
    open_template(page, name)

    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type])") == []
    assert len(browser.serialize_workflow(page)["links"]) == len(bundled.load_workflow(name)["links"])
    browser.assert_exports(page, bundled.load_api_workflow(name))
    # Core's nodes gain widgets between releases.
    assert_no_overlaps(page, core_node_growth=WIDGET_HEIGHT)
    # Below a zoom threshold, the frontend draws nodes without text.
    assert not page.evaluate("app.canvas.low_quality"), page.evaluate("app.canvas.ds.scale")
    note = page.locator(".tiptap", has_text="Models")
    note.wait_for()
    assert note.evaluate("element => element.scrollHeight - element.clientHeight") == 0
    if name in RESULT_TITLES:
        by_area = sorted(get_node_bounds(page), key=lambda bounds: bounds.width * bounds.height, reverse=True)
        assert {bounds.title for bounds in by_area[: len(RESULT_TITLES[name])]} == RESULT_TITLES[name]
    # These have the longest reports, and the TAG node grows to show them.
    if name in ("tag_z_image_turbo", "tag_ltx23_i2v"):
        run_to_saved_file(page)
        page.wait_for_function(IS_REPORT_SHOWN_IN_FULL)
        assert_no_overlaps(page)
    assert page.errors == []
