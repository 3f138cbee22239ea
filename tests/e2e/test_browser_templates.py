"""Each bundled workflow, opened from the template browser in a laptop-sized window."""

import json
from itertools import combinations
from typing import NamedTuple

import pytest

from support import browser, bundled

GET_NODE_BOUNDS = "app.graph.nodes.map(node => [node.title, ...node.getBounding()])"
# The frontend fits the view to the graph in the frames after loading it.
IS_GRAPH_IN_VIEW = """app.graph.nodes.every(node => {
  const [left, top, width, height] = app.canvas.visible_area;
  const [x, y] = node.pos;
  return x >= left && y >= top && x + node.size[0] <= left + width && y <= top + height;
})"""
RESULT_TITLES = {"tag_compare": {"Comparison"}, "tag_inspect": {"Radial", "Tangential"}}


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
        yield opened_page


def shrink_queued_prompt(route):
    if route.request.method != "POST":
        route.continue_()
        return
    body = route.request.post_data_json
    bundled.shrink_prompt(body["prompt"])
    route.continue_(post_data=json.dumps(body))


def open_template(page, name):
    bundled.skip_if_too_old(name, page.evaluate("Object.keys(LiteGraph.registered_node_types)"))
    page.errors.clear()
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    page.get_by_role("dialog").get_by_text(bundled.PACK_NAME).first.dispatch_event("click")
    page.get_by_test_id(f"template-workflow-{name}").dispatch_event("click")
    page.wait_for_function("name => app.extensionManager.workflow.activeWorkflow.filename === name", arg=name)
    page.get_by_test_id("template-workflows-content").wait_for(state="hidden")
    page.wait_for_function(IS_GRAPH_IN_VIEW)


def get_node_bounds(page):
    page.evaluate("app.canvas.draw(true, true)")  # Drawing updates the bounds and `low_quality`.
    return [NodeBounds(*values) for values in page.evaluate(GET_NODE_BOUNDS)]


def assert_no_overlaps(page):
    pairs = combinations(get_node_bounds(page), 2)
    assert [(first.title, second.title) for first, second in pairs if first.overlaps(second)] == []


def run_to_saved_file(page):
    page.evaluate("app.extensionManager.command.execute('Comfy.QueuePrompt')")
    has_saved_file = "app.nodeOutputs[app.graph.nodes.find(node => node.type.startsWith('Save')).id]?.images.length"
    page.wait_for_function(has_saved_file, timeout=120_000)


@pytest.mark.parametrize("name", bundled.WORKFLOW_NAMES)
def test_template_opens_legibly_and_exports_its_api_file(page, name):
    open_template(page, name)

    assert page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type])") == []
    assert len(browser.serialize_workflow(page)["links"]) == len(bundled.load_workflow(name)["links"])
    browser.assert_exports(page, bundled.load_api_workflow(name))
    assert_no_overlaps(page)
    # Below a zoom threshold, the frontend draws nodes without text.
    assert not page.evaluate("app.canvas.low_quality"), page.evaluate("app.canvas.ds.scale")
    note = page.locator(".tiptap", has_text="Models")
    note.wait_for()
    assert note.evaluate("element => element.scrollHeight - element.clientHeight") == 0
    if name in RESULT_TITLES:
        by_area = sorted(get_node_bounds(page), key=lambda bounds: bounds.width * bounds.height, reverse=True)
        assert {bounds.title for bounds in by_area[: len(RESULT_TITLES[name])]} == RESULT_TITLES[name]
    # One TAG node reports on two samplers in these, and its panel grows.
    if name in ("tag_sdxl_hires", "tag_ltx23_i2v"):
        run_to_saved_file(page)
        assert_no_overlaps(page)
    assert page.errors == []
