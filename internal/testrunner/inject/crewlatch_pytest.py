# A plugin for pytest that keeps a run to a part of the suite, and notes which lines of some files its tests run.
import os
import pathlib
import sys
import threading

import pytest

_run = pathlib.Path(__file__).parent.parent
_files, _titles, _cover = (set((_run / name).read_text().splitlines()) for name in ("only-units", "only-titles", "cover"))
_nested = "PYTEST_CURRENT_TEST" in os.environ
_hit = set()


def pytest_ignore_collect(collection_path):
    if not _nested and collection_path.is_file() and collection_path.name != "__init__.py" and str(collection_path) not in _files:
        return True
    return None


def pytest_collection_modifyitems(items):
    if not _nested:
        items[:] = [item for item in items if str(item.path) in _files and (not _titles or item.name.partition("[")[0] in _titles)]


def _trace(frame, event, _):
    if event == "line":
        _hit.add((frame.f_code.co_filename, frame.f_lineno))
    return _trace if frame.f_code.co_filename in _cover else None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol():
    before = sys.gettrace()
    if _cover:
        sys.settrace(_trace)
        threading.settrace(_trace)
    yield
    sys.settrace(before)


def _lines(code, in_function=False):
    first = code.co_firstlineno
    lines = {line for _, _, line in code.co_lines() if line and line != first} if in_function else set()
    for inner in code.co_consts:
        if hasattr(inner, "co_lines"):
            lines |= _lines(inner, in_function or bool(inner.co_flags & 1) and not inner.co_name.startswith("<"))  # The flag is CO_OPTIMIZED.
    return lines


def pytest_sessionfinish():
    if not _cover or _nested or sys.version_info < (3, 10):
        return
    trace = _run / "reports" / str(os.getpid()) / "lcov.info"
    trace.parent.mkdir()
    with trace.open("w") as out:
        for name in _cover:
            if name.endswith(".py"):
                lines = _lines(compile(pathlib.Path(name).read_bytes(), name, "exec"))
                out.write("SF:%s\n%send_of_record\n" % (name, "".join("DA:%d,%d\n" % (line, (name, line) in _hit) for line in lines)))
