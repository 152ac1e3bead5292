"""One self-contained HTML page about a fit or a comparison."""

from polytask.report._pages import comparison_report, fit_report
from polytask.report._verdict import verdict

__all__ = ["comparison_report", "fit_report", "verdict"]
