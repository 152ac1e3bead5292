from pathlib import Path


def test_adapting_to_new_people_beats_ridge_on_their_own_ratings(data_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import data
    from benchmarks.papers.per_task import adapt_to_new_people

    adapted, alone = adapt_to_new_people(data.computer_survey(data_folder), seed=0)
    assert adapted > alone + 0.1
