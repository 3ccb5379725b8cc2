# Loaded into each Python process of a gate, after the packages that are installed in editable mode.
import os
import sys


def _prepare():
    # Each run of pytest writes a report of its own. One that a test starts is not the gate's.
    in_test = "PYTEST_CURRENT_TEST" in os.environ
    os.environ["CREWLATCH_PYTEST_RUN"] = ("nested/" if in_test else "") + str(os.getpid())

    top, *checkouts = os.environ.get("CREWLATCH_TREES", "").split(os.pathsep)

    def within(path, *dirs):
        return (path + "/").startswith(tuple(name + "/" for name in dirs))

    # From a place, pip must not install into the user's own Python.
    if top not in checkouts:
        os.environ["PIP_DRY_RUN"] = "0" if in_test or within(os.path.realpath(sys.prefix), top, os.path.realpath(os.environ.get("TMPDIR", "/tmp"))) else "1"

    # The project's own packages must be this tree's.
    def moved(path):
        for checkout in checkouts:
            if within(path, checkout) and not within(path, top, sys.prefix):
                return top + path[len(checkout):]
        return path

    sys.path[:] = [moved(path) for path in sys.path]
    mappings = [module.MAPPING for name, module in sys.modules.items() if name.startswith("__editable__") and hasattr(module, "MAPPING")]
    for mapping in mappings + [finder._redirections for finder in sys.meta_path if hasattr(finder, "_redirections")]:
        mapping.update({package: moved(path) for package, path in mapping.items()})

    # This file hides the interpreter's own sitecustomize, if it has one.
    from importlib.machinery import PathFinder

    own = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != os.path.dirname(__file__)])
    if own:
        from importlib.util import module_from_spec

        own.loader.exec_module(module_from_spec(own))


_prepare()
