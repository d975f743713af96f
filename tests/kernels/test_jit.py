from pathlib import Path

from fastreg.kernels import jit
from fastreg.kernels.shrink import shrink


def test_an_edit_to_any_kernel_file_changes_every_cache_key(tmp_path):
    assert shrink.py_func.__qualname__.endswith(jit.source_digest(Path(jit.__file__).parent))
    (tmp_path / "caller.py").write_text("a = 1")
    (tmp_path / "callee.py").write_text("b = 1")
    before = jit.source_digest(tmp_path)
    (tmp_path / "callee.py").write_text("b = 2")
    assert jit.source_digest(tmp_path) != before


def test_kernels_release_the_gil_and_are_cached():
    assert shrink.targetoptions["nogil"] and shrink.stats.cache_path
