import pytest

from polytask._latent import small_levels


@pytest.fixture
def unblurred(monkeypatch):
    """The exact mode for small levels too, where a dense computation is to judge the solver."""
    monkeypatch.setattr(small_levels, "FEWEST_ROWS", 0)
