# Loaded into each Python process of a gate, after the packages that are installed in editable mode.
import os
import sys


def _prepare():
    # Each run of pytest writes a report of its own. One that a test starts is not the gate's.
    os.environ["CREWLATCH_PYTEST_RUN"] = ("nested/" if "PYTEST_CURRENT_TEST" in os.environ else "") + str(os.getpid())

    # In a scratch copy, the project's own packages must be the copy's.
    tree, copy = os.environ.get("CREWLATCH_WORK_TREE"), os.environ.get("CREWLATCH_SCRATCH_COPY")

    def moved(path):
        inside = copy and (path + "/").startswith(tree + "/") and not (path + "/").startswith((copy + "/", sys.prefix + "/"))
        return copy + path[len(tree):] if inside else path

    sys.path[:] = [moved(path) for path in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):
            module.MAPPING.update({package: moved(path) for package, path in module.MAPPING.items()})

    # This file hides the interpreter's own sitecustomize, if it has one.
    from importlib.machinery import PathFinder

    own = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != os.path.dirname(__file__)])
    if own:
        from importlib.util import module_from_spec

        own.loader.exec_module(module_from_spec(own))


_prepare()
