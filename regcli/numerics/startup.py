"""Keeps scipy from loading the parts of numpy that only numpy's developers use."""

import importlib.util
import sys

_UNUSED_MODULES = ("f2py", "testing")


def defer_unused_numpy_modules() -> None:
    """Make these modules load on first use. It changes numpy for the whole process, so only the CLI may.

    scipy copies every name of numpy's when it loads, and these two are then nearly half of its start-up.
    """
    import numpy as np

    for name in _UNUSED_MODULES:
        full_name = f"numpy.{name}"
        if full_name in sys.modules:
            continue
        spec = importlib.util.find_spec(full_name)
        if spec is None or spec.loader is None:
            continue
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = importlib.util.module_from_spec(spec)
        sys.modules[full_name] = module
        spec.loader.exec_module(module)
        setattr(np, name, module)
