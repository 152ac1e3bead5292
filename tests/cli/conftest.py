import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from polytask.cli import main
from polytask.io.readers._parser import _EXACT


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), **_EXACT)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder of its own, and expects the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        result = Run(end.value.code or 0, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def table(run):
    """Three sites, also written to a.csv."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)).round(3), columns=["u", "v", "w"])
    table["site"] = ["007", "Zürich", "1.0"] * 20
    table["sex"] = rng.choice(["f", "m"], 60)
    table["name"] = [f"{i:03}" for i in range(60)]
    shift = table.site.map({"007": 0, "Zürich": 5, "1.0": -5}) + (table.sex == "m")
    table["y"] = (2 * table.u + shift + rng.normal(size=60) / 10).round(3)
    table.to_csv("a.csv", index=False)
    return table
