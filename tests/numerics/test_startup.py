"""What loading scipy brings with it."""

import subprocess
import sys

SCRIPT = """
import sys
from regcli.numerics.startup import defer_unused_numpy_modules
defer_unused_numpy_modules()
import numpy, scipy.linalg, scipy.sparse, scipy.special
assert not {"numpy.f2py.f2py2e", "numpy.testing._private"} & set(sys.modules)
numpy.testing.assert_equal(1, 1)
"""


def test_deferred_modules_load_only_when_they_are_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
