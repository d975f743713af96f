import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fastreg.cli import main


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run a command line in a scratch folder. It must end with the given status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        capfd.readouterr()
        try:
            code = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            code = stop.code
        out, err = capfd.readouterr()
        assert code == status, err
        model = json.loads(out) if "--json" in line else None
        return SimpleNamespace(out=out, err=err, model=model)

    return run


@pytest.fixture
def shop(rng, tmp_path):
    """A small table, also saved as shop.csv."""
    n = 150
    table = pd.DataFrame({"size": rng.normal(50, 9, n), "noise": rng.normal(size=n)})
    table["city"] = rng.choice(["Lima", "Oslo", "[red]Pisa"], n)
    table["price"] = 2 * table["size"] + 10 * (table.city == "Oslo") + 5 * rng.normal(size=n)
    table.to_csv(tmp_path / "shop.csv", index=False)
    return table.assign(tier=np.where(table.price > 103, "high", "low"))
