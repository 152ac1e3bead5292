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
    accuracies = [float(value) for value in re.findall(r"accuracy ([\d.]+);", demo.out)]
    assert len(accuracies) == 3
    assert min(accuracies) > 0.85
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
