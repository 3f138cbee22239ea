"""Opens ComfyUI's real frontend in Chromium."""

import re
import shutil
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-gpu",
    # The frontend asks other hosts for news and fonts. Unlike a route handler, this block costs no time per request.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# With or without the pack, the frontend calls hosts that the server's policy blocks, and routes that 0.3.75 lacks.
# The bundled one also logs an error on leaving a subgraph.
FRONTEND_ERROR_PATTERN = re.compile(
    r"Content Security Policy|ERR_NAME_NOT_RESOLVED|JobsApiError|"
    r"40[45].*/(api/jobs|api/userdata|index_logo)|never set up"
)
IS_READY_SCRIPT = "window.app?.extensionManager?.workflow?.activeWorkflow && window.app.vueAppReady"
# A deprecation warning comes from the frontend's own file, so only its stack shows who caused it.
TRACE_WARNINGS_SCRIPT = """{ Error.stackTraceLimit = 30; const warn = console.warn;
  console.warn = (...args) => warn(...args, new Error().stack); }"""
TIMEOUT_MS = 60000
POLL_INTERVAL_SECONDS = 0.05
EMPTY_WORKFLOW = {"nodes": [], "links": [], "version": 0.4, "last_node_id": 0, "last_link_id": 0}


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS)


@contextmanager
def open_frontend(browser, server, *, vue=False, theme="dark", size=(1600, 900)):
    """Yield a page with an empty graph. `page.errors` collects its errors, and warnings that the pack causes."""
    settings = {
        "Comfy.TutorialCompleted": True,
        "Comfy.VueNodes.Enabled": vue,
        "Comfy.ColorPalette": theme,
        "Comfy.Minimap.Visible": False,
        "Comfy.Notification.ShowVersionUpdates": False,
        "Comfy.VersionCompatibility.DisableWarnings": True,
    }
    with browser.new_context(viewport={"width": size[0], "height": size[1]}, reduced_motion="reduce") as context:
        context.request.post(f"{server.url}/api/settings", data=settings)
        context.add_init_script(TRACE_WARNINGS_SCRIPT)
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(server.url)
        page.wait_for_function(IS_READY_SCRIPT)
        page.errors = []

        def record_error(message):
            text = f"{message.text} {message.location['url']}"
            is_pack_warning = message.type == "warning" and "/extensions/comfyui-tag/" in text
            if is_pack_warning or (message.type == "error" and not FRONTEND_ERROR_PATTERN.search(text)):
                page.errors.append(text)

        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", record_error)
        load_workflow(page, EMPTY_WORKFLOW)
        yield page


def reload_page(page):
    page.reload()
    page.wait_for_function(IS_READY_SCRIPT)


def wait_until(page, async_predicate, argument):
    """Poll an async JavaScript function. `page.wait_for_function` would take its promise for true."""
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not page.evaluate(async_predicate, argument):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The predicate was still false for {argument} after {TIMEOUT_MS} ms.")
        time.sleep(POLL_INTERVAL_SECONDS)


def load_workflow(page, workflow):
    page.evaluate("workflow => app.loadGraphData(workflow)", workflow)


def serialize_workflow(page):
    return page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))")


def export_prompt(page):
    return page.evaluate("async () => (await app.graphToPrompt()).output")


def assert_exports(page, prompt):
    """Assert that the page exports `prompt`, ignoring titles and inputs that core nodes have gained since 0.3.75."""
    is_newer_comfyui = page.evaluate("app.api.getSystemStats()")["system"]["comfyui_version"] != "0.3.75"
    actual = export_prompt(page)
    assert actual.keys() == prompt.keys()
    for key, node in prompt.items():
        inputs = actual[key]["inputs"]
        if is_newer_comfyui and not node["class_type"].startswith("TAG"):
            inputs = {name: inputs[name] for name in node["inputs"]}
        assert (actual[key]["class_type"], inputs) == (node["class_type"], node["inputs"])
