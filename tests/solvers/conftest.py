import pytest


@pytest.fixture(autouse=True)
def one_solve_a_fit(reference_strengths):
    """These tests are about the solvers, and not about the choice of strengths."""
