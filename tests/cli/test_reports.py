from pathlib import Path


def test_fit_writes_a_report_with_names_as_text(run, table):
    table.rename(columns={"u": "<script>$a^$"}).to_csv("a.csv", index=False)
    options = "--target y --task site --id name --model l21 --set alpha=0.1"
    assert run(f"fit a.csv {options} --out m --report r.html").out.endswith("Report: r.html\n")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "a.csv" in page
    assert "<script>$" not in page


def test_compare_ranks_models_and_baselines(run, table):
    options = "--target y --task site --id name --models l21,trace_norm --set alpha=0.1"
    printed = run(f"compare a.csv {options} --repeats 1 --report r.html").out
    rows = [line.split() for line in printed.split("\n\n")[1].splitlines()[2:]]
    baselines = {"independent", "pooled", "ignore_task", "task_means", "trees", "constant"}
    assert {row[0] for row in rows} == {"l21", "trace_norm", *baselines}
    assert [float(row[1]) for row in rows] == sorted(float(row[1]) for row in rows)
    assert "trace_norm" in Path("r.html").read_text(encoding="utf-8")
