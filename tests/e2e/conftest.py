import shutil

import pytest
from playwright.sync_api import expect

from support import browser, bundled
from support.editor import open_editor
from tools import install
from tools.project import ROOT
from tools.server import run_server

expect.set_options(timeout=browser.TIMEOUT_MS)


def create_base_directory(tmp_path_factory, name):
    base_directory = bundled.prepare_base_directory(tmp_path_factory.mktemp(name))
    for file_name in ("list_nodes.py", "media_nodes.py"):
        shutil.copy(ROOT / "tests" / "support" / file_name, base_directory / "custom_nodes")
    return base_directory


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with run_server(create_base_directory(tmp_path_factory, "server")) as running_server:
        yield running_server


@pytest.fixture(scope="session")
def servers(server, tmp_path_factory):
    """A server for each frontend. The newest frontend's has an LRU cache."""
    options = ["--cache-lru", "100", "--front-end-root", str(install.ensure_newest_frontend())]
    with run_server(create_base_directory(tmp_path_factory, "newest"), options=options) as newest_server:
        yield {"bundled": server, "newest": newest_server}


@pytest.fixture(scope="module")
def chromium():
    """Playwright holds this thread's event loop, so it must stop before another module uses the API client."""
    with browser.launch_chromium() as launched_browser:
        yield launched_browser


@pytest.fixture(scope="module")
def shared_editor(chromium, servers, configuration):
    """The test module defines `configuration`."""
    with open_editor(chromium, servers, configuration) as opened_editor:
        yield opened_editor


@pytest.fixture
def editor(shared_editor):
    """An editor with the default graph. The test fails if the page logs an error."""
    shared_editor.create_default_graph()
    yield shared_editor
    shared_editor.page.evaluate("document.querySelector('.tag-dialog')?.close()")
    assert shared_editor.page.errors == []
