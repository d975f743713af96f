import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import fastreg
from tests.past_limits import CASES

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "model" / "format_1_classes.json"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    # Each thread and each of Arrow's arenas reserves memory, which the cap would count.
    frugal = {"OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.past_limits"],
        cwd=tmp_path_factory.mktemp("limits"),
        env=os.environ | frugal | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_each_refusal_is_cheap_and_names_the_limit_and_the_way_out(outcomes):
    unclear = {
        name: outcomes[name]
        for name, (limit, way_out, _) in CASES.items()
        if not all(part in outcomes[name] for part in ("ValueError", f" {limit}", way_out))
    }
    assert unclear == {}


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    assert [name for name, (limit, *_) in CASES.items() if f"| {limit} |" not in page] == []


def test_a_model_too_deep_to_load_is_not_saved(tmp_path):
    def save_nested(depth):
        details = {"deep": json.loads("[" * depth + "]" * depth)}
        fastreg.save_model(replace(model, details=details), tmp_path / "model.json")

    model = fastreg.load_model(STORED)
    save_nested(14)
    with pytest.raises(ValueError, match="nested more than 16"):
        save_nested(15)
    assert fastreg.load_model(tmp_path / "model.json").details


def test_loading_a_model_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "model.json").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(ValueError, match="not complete JSON"):
        fastreg.load_model(tmp_path / "model.json")
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "model.json").write_text(STORED.read_text().replace('"x0"', json.dumps(code)))
    model = fastreg.load_model(tmp_path / "model.json")
    assert model.feature_names[0] == code and model.predict([[5, 0]]) == "high"
    assert not (tmp_path / "ran").exists()
