import re
from pathlib import Path

import pandas as pd

import polytask

README = Path(__file__).parents[2] / "README.md"


def test_the_demo_and_then_the_commands_of_the_readme(run, monkeypatch):
    own = Path("polytask-demo/spectrum.csv")
    own.parent.mkdir()
    own.write_text("the user's own")
    demo = run("demo")
    assert own.read_text() == "the user's own"
    assert "spectrum.csv is there already" in demo.err
    assert "generated data" in demo.out
    assert float(re.search(r"Accuracy +([\d.]+)", demo.out)[1]) > 0.9
    low, high = map(float, re.search(r"interval: (\S+) to (\S+)\)", demo.out).groups())
    assert low < -0.8 < high < 0
    features, departures = re.findall(r"(\d+) of the (\d+) (?:largest|true)", demo.out)
    assert all(int(found) >= 0.9 * int(total) for found, total in (features, departures))
    for line in demo.out.splitlines()[-2:]:
        assert Path(line.removeprefix("Report: ")).stat().st_size > 10_000
    assert polytask.load("polytask-demo/agile.polytask").converged_

    monkeypatch.chdir("polytask-demo")
    blocks = re.findall(r"^```sh\n(.*?)^```", README.read_text(encoding="utf-8"), re.S | re.M)
    for line in re.findall(r"^polytask (?!demo)(.*)", "".join(blocks), re.M):
        run(line)
    stays, predicted = pd.read_csv("new_patients.csv").stay, pd.read_csv("predictions.csv")
    assert 0.85 < stays.between(predicted.lower, predicted.upper).mean() < 0.95
    assert Path("stay.html").exists()
    assert Path("digits.model").exists()
