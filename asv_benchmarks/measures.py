"""Running jobs as whole processes, and measuring memory."""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable

SMALL_DATA = """
import numpy as np
X = np.random.default_rng(0).standard_normal((100, 20))
y = X[:, :5].sum(axis=1) + np.random.default_rng(1).standard_normal(100)
"""

# A child's peak memory starts at its parent's, so the job needs a small parent.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak * 1024)
sys.exit(status)
"""


def run_python(code: str, *arguments: str, env: dict[str, str] | None = None) -> str:
    """Run code in a new interpreter and return what it prints."""
    command = [sys.executable, "-c", code, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, env=env)
    if finished.returncode:
        raise RuntimeError(last_line(finished.stderr) or f"exit status {finished.returncode}")
    return finished.stdout


def peak_bytes(code: str, *arguments: str) -> int:
    """Run code in a new interpreter and return its peak resident memory."""
    return int(run_python(_LAUNCHER, "-c", code, *arguments))


def allocated_bytes(call: Callable[[], object]) -> int:
    """The most memory that a call holds at once, beyond what was held before it."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def last_line(output: str) -> str:
    """The line of a failed program's output that gives the reason."""
    return output.strip().rpartition("\n")[2]
