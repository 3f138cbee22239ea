"""Edits and runs a graph in the frontend. Each node is addressed by its title, in any subgraph."""

import io
import random
import uuid
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from PIL import Image
from playwright.sync_api import expect

from support import browser

HELPERS = """() => {
  window.listNodes = () => [app.graph, ...app.graph.subgraphs.values()].flatMap((graph) => graph.nodes);
  window.getNode = (title) => listNodes().find((node) => node.title === title);
  window.getWidget = (title, name) => getNode(title).widgets.find((widget) => widget.name === name);
}"""
ADD_NODE = """([title, type, position]) => {
  const node = LiteGraph.createNode(type);
  node.title = title;
  node.pos = position;
  app.graph.add(node);
}"""
SET_INPUTS = """([title, inputs]) => {
  const node = getNode(title);
  for (const [name, value] of Object.entries(inputs)) {
    if (!Array.isArray(value)) getWidget(title, name).value = value;
    else getNode(value[0]).connect(value[1], node, node.type === "Reroute" ? 0 : node.findInputSlot(name));
  }
}"""
GET_WIDGET_POSITION = """([title, name]) => {
  const { pos, size } = getNode(title);
  return app.canvasPosToClientPos([pos[0] + size[0] / 2, pos[1] + getWidget(title, name).y + 10]);
}"""
HAS_QUEUE_LENGTHS = """async (expected) => {
  const { queue_running, queue_pending } = await (await app.api.fetchApi("/queue")).json();
  return queue_running.length === expected[0] && queue_pending.length === expected[1];
}"""
IS_IN_HISTORY = "async (id) => (await (await app.api.fetchApi(`/history/${id}`)).text()).includes(id)"
SAVE_WORKFLOW = """async (path) => {
  const store = app.extensionManager.workflow;
  const tracker = store.activeWorkflow.changeTracker;
  (tracker.captureCanvasState ?? tracker.checkState).call(tracker);
  await store.renameWorkflow(store.activeWorkflow, path);
  await store.saveWorkflow(store.activeWorkflow);
}"""
# Each open tab makes the frontend slower.
CLOSE_OTHER_TABS = """async () => {
  const store = app.extensionManager.workflow;
  for (const tab of [...store.openWorkflows]) if (!store.isActive(tab)) await store.closeWorkflow(tab);
}"""
RESET_VIEW = "() => { app.canvas.ds.offset = [0, 0]; app.canvas.ds.scale = 1; app.canvas.setDirty(true, true); }"
STEP_COUNT = 20
OFFSCREEN = (1500, 200)
# For a test whose result doesn't depend on the frontend. "newest-vue" must be first among its module's configurations.
on_one_frontend = pytest.mark.parametrize("configuration", ["newest-vue"], indirect=True)


class Editor:
    def __init__(self, page, server, frontend, uses_vue_nodes):
        self.page = page
        self.server = server
        self.frontend = frontend
        self.uses_vue_nodes = uses_vue_nodes
        self.report = page.locator(".tag-report:visible")
        page.add_init_script(f"({HELPERS})()")
        page.evaluate(HELPERS)

    def create_default_graph(self):
        """Replace the graph with a Window, a Model Patch in paper mode, and a sampler whose image is saved."""
        browser.load_workflow(self.page, browser.EMPTY_WORKFLOW)
        self.page.evaluate(CLOSE_OTHER_TABS)
        self.page.errors.clear()
        self.add_node("window", "TAGWindow", position=(70, 160))
        self.add_node("load", "Gaussian")
        self.add_node(
            "tag", "TAGModelPatch", position=(520, 160), model=["load", 0], window=["window", 0], mode="paper"
        )
        self.add_node("empty", "EmptyLatentImage", width=64, height=64)
        self.add_sampler("sampler", model=["tag", 0], latent_image=["empty", 0])
        self.add_node("decode", "LatentToImage", samples=["sampler", 0])
        self.add_node("save", "SaveImage", images=["decode", 0])
        self.reset_view()
        expect(self.report).to_contain_text("After a run")

    def reset_view(self):
        self.page.evaluate(RESET_VIEW)

    def add_node(self, title, node_type, position=OFFSCREEN, **inputs):
        self.page.evaluate(ADD_NODE, [title, node_type, list(position)])
        self.set_inputs(title, **inputs)

    def add_sampler(self, title, **inputs):
        """The seed is random, so that no earlier test has cached the result."""
        defaults = {"seed": random.randrange(10**9), "control_after_generate": "fixed", "scheduler": "simple"}
        defaults |= {"steps": STEP_COUNT, "positive": ["load", 1], "negative": ["load", 2]}
        self.add_node(title, "KSampler", **defaults | inputs)

    def remove_node(self, title):
        self.page.evaluate("title => { getNode(title).graph.remove(getNode(title)); }", title)

    def set_inputs(self, title, **inputs):
        """A list is a link: the source's title and its output index. Any other value is a widget's."""
        self.page.evaluate(SET_INPUTS, [title, inputs])

    def get_value(self, title, name):
        return self.page.evaluate("([title, name]) => getWidget(title, name).value", [title, name])

    def get_node_id(self, title):
        return self.page.evaluate("title => String(getNode(title).id)", title)

    def set_bypassed(self, title, is_bypassed):
        self.page.evaluate("([title, mode]) => { getNode(title).mode = mode; }", [title, 4 if is_bypassed else 0])

    def convert_to_subgraph(self, title, member_titles):
        script = """([title, members]) => {
          app.graph.convertToSubgraph(new Set(members.map(getNode))).node.title = title;
        }"""
        self.page.evaluate(script, [title, member_titles])

    def open_subgraph(self, title, focused_title):
        """Enter the subgraph node `title`, and bring its node `focused_title` into view."""
        self.page.evaluate("title => { app.canvas.setGraph(getNode(title).subgraph); }", title)
        self.page.evaluate("title => { app.canvas.centerOnNode(getNode(title)); }", focused_title)

    def type_values(self, title, **values):
        """Enter numbers with the mouse and keyboard."""
        for name, value in values.items():
            if self.uses_vue_nodes:
                script = "([title, name]) => getNode(title).widgets.indexOf(getWidget(title, name))"
                fields = self.page.locator(f"[data-node-id='{self.get_node_id(title)}'] input")
                field = fields.nth(self.page.evaluate(script, [title, name]))
            else:
                self.page.mouse.click(*self.page.evaluate(GET_WIDGET_POSITION, [title, name]))
                field = self.page.locator(".graphdialog input")
            field.fill(str(value))
            # The bundled frontend's number fields revert a `fill`, but read their text on Enter.
            field.evaluate("(field, text) => { field.value = text; }", str(value))
            field.press("Enter")
            self.page.evaluate("document.activeElement.blur()")

    def save_workflow(self):
        self.page.evaluate(SAVE_WORKFLOW, f"workflows/{uuid.uuid4()}.json")

    def execute_command(self, command_id):
        self.page.evaluate("id => app.extensionManager.command.execute(id)", command_id)

    def set_setting(self, setting_id, value):
        self.page.evaluate("([id, value]) => app.extensionManager.setting.set(id, value)", [setting_id, value])

    def set_renderer(self, renderer):
        self.uses_vue_nodes = renderer == "vue"
        self.set_setting("Comfy.VueNodes.Enabled", self.uses_vue_nodes)

    def queue_prompt(self):
        """Return the job's prompt id."""
        with self.page.expect_response("**/prompt") as response:
            self.page.evaluate("app.queuePrompt(0)")
        return response.value.json()["prompt_id"]

    def wait_for_queue(self, running_count, pending_count):
        browser.wait_until(self.page, HAS_QUEUE_LENGTHS, [running_count, pending_count])

    def cancel_running_job(self):
        self.wait_for_queue(1, 0)
        self.page.evaluate("app.api.interrupt(null)")
        self.wait_for_queue(0, 0)

    def run_prompt(self):
        """Return the job's outputs."""
        prompt_id = self.queue_prompt()
        browser.wait_until(self.page, IS_IN_HISTORY, prompt_id)
        return self.fetch_json(f"/history/{prompt_id}")[prompt_id]["outputs"]

    def run_and_fetch_pixels(self, title="save"):
        files = self.run_prompt()[self.get_node_id(title)]["images"]
        queries = [urlencode({name: file[name] for name in ("filename", "subfolder", "type")}) for file in files]
        return [self.fetch_pixels(f"{self.server.url}/api/view?{query}") for query in queries]

    def fetch_last_job(self):
        (entry,) = self.fetch_json("/history?max_items=1").values()
        return entry

    def fetch_json(self, path):
        return self.page.request.get(f"{self.server.url}/api{path}").json()

    def fetch_pixels(self, url):
        return Image.open(io.BytesIO(self.page.request.get(url).body())).tobytes()

    def list_output_files(self):
        return sorted(path for path in (self.server.base_directory / "output").rglob("*") if path.is_file())


@contextmanager
def open_editor(chromium, servers, configuration):
    """`configuration` is a frontend and a node renderer, such as "newest-vue"."""
    frontend, renderer = configuration.split("-")
    with browser.open_frontend(chromium, servers[frontend], vue=renderer == "vue", size=(1400, 800)) as page:
        yield Editor(page, servers[frontend], frontend, renderer == "vue")
