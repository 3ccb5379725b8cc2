# A plugin for pytest that keeps a run to a part of the suite.
import os
import pathlib

_run = pathlib.Path(__file__).parent.parent
_files = set((_run / "only-units").read_text().splitlines())
_titles = set((_run / "only-titles").read_text().splitlines())
_nested = "PYTEST_CURRENT_TEST" in os.environ


def pytest_ignore_collect(collection_path):
    if not _nested and collection_path.is_file() and collection_path.name != "__init__.py" and str(collection_path) not in _files:
        return True
    return None


def pytest_collection_modifyitems(items):
    if not _nested:
        items[:] = [item for item in items if str(item.path) in _files and (not _titles or item.name.partition("[")[0] in _titles)]
