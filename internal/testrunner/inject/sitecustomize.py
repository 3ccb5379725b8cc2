# Loaded into each Python process of a gate, after the packages that are installed in editable mode.
import os
import sys


def _prepare():
    # Each run of pytest writes a report of its own. One that a test starts is not the gate's.
    os.environ["CREWLATCH_PYTEST_RUN"] = ("nested/" if "PYTEST_CURRENT_TEST" in os.environ else "") + str(os.getpid())

    if "PYTEST_CURRENT_TEST" in os.environ:
        os.environ.pop("PIP_DRY_RUN", None)  # It is meant for the gate's command, and not for what a test does.

    # In a scratch copy, the project's own packages must be the copy's.
    tree, copy = os.environ.get("CREWLATCH_WORK_TREE"), os.environ.get("CREWLATCH_SCRATCH_COPY")

    def moved(path):
        inside = copy and (path + "/").startswith(tree + "/") and not (path + "/").startswith((copy + "/", sys.prefix + "/"))
        return copy + path[len(tree):] if inside else path

    mappings = [module.MAPPING for name, module in sys.modules.items() if name.startswith("__editable__") and hasattr(module, "MAPPING")]
    snapshots = os.environ.get("CREWLATCH_SNAPSHOTS")
    for path in sys.path + [path for mapping in mappings for path in mapping.values()]:
        if snapshots and not copy and path.startswith(snapshots + "/"):
            os.write(2, ("crewlatch: a package is installed from the scratch copy %s. Install it from the work tree again.\n" % path).encode())
            os._exit(1)
    sys.path[:] = [moved(path) for path in sys.path]
    for mapping in mappings:
        mapping.update({package: moved(path) for package, path in mapping.items()})

    # This file hides the interpreter's own sitecustomize, if it has one.
    from importlib.machinery import PathFinder

    own = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != os.path.dirname(__file__)])
    if own:
        from importlib.util import module_from_spec

        own.loader.exec_module(module_from_spec(own))


_prepare()
