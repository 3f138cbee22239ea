"""Sets up a private environment, then runs one command in it. Further arguments go to that command.

demo        sample a real model with TAG off and on, through a real server
test        the linters, the type checkers and every test
bench       time the pack beside the paper's implementation
quality     score samples from small models, with TAG off and on
evidence    score TAG off and on with your own checkpoint, on a running server
help-pages  copy the nodes' tooltips into their help pages
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    # Checked before any import of `tools`, which an older Python may be unable to parse.
    required_version = (ROOT / ".python-version").read_text("utf-8").strip()
    if sys.version_info < tuple(map(int, required_version.split("."))):
        sys.exit(f"tools/dev.py needs Python {required_version} or newer, but this is {sys.version.split()[0]}.")
    sys.path.insert(0, str(ROOT))

    from tools.launcher import launch_command

    launch_command(__doc__)
