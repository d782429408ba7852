"""A fitted model as one HTML page."""

from outfold.report.page import write_report

__all__ = ["write_report"]
