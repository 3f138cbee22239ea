import pytest

from tools.help_pages import HELP_DIRECTORY, render_help_page
from tools.host import NODES


@pytest.mark.parametrize("node_id", [node_id for node_id in NODES if node_id.startswith("TAG")])
def test_help_page_shows_the_current_tooltips(node_id):
    path = HELP_DIRECTORY / f"{node_id}.md"
    page = path.read_text("utf-8")
    assert page == render_help_page(path), "run `python tools/dev.py help-pages`"
    assert all(socket.tooltip in page for socket in NODES[node_id].define_schema().inputs)
