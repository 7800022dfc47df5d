"""One module a format. A report reads results and nothing else, so none can show what redaction removed."""

from importlib import import_module
from typing import Final

from matrix.results.folder import JUNIT, REPORT
from matrix.results.format import Results

FORMATS: Final = ("markdown", "html", "junit", "sarif")


def render(results: Results, name: str) -> str:
    text: str = import_module(f"matrix.results.report.{name}").render(results)
    return text


def for_folder(results: Results) -> dict[str, str]:
    """The reports that every run folder holds, by file name."""
    return {REPORT: render(results, "markdown"), JUNIT: render(results, "junit")}
