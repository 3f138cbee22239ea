from tools.project import import_pack

# Slowest first, so that short files fill the time of the worker that would otherwise finish early.
PATH_PREFIXES = ("tests/e2e/test_browser", "tests/e2e/", "tests/integration/", "")

import_pack()


def get_start_order(item):
    return next(index for index, prefix in enumerate(PATH_PREFIXES) if item.nodeid.startswith(prefix))


def pytest_collection_modifyitems(items):
    items.sort(key=get_start_order)
