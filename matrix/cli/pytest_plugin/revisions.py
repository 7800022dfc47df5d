"""Correcting what pytest was told of a row, when a secret that was captured later has changed its result."""

import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from matrix.cli.pytest_plugin.items import failure_of
from matrix.results.format import RowResult

Revised = list[tuple[pytest.TestReport, RowResult]]


def revise(config: pytest.Config, revised: Revised) -> None:
    """Each row is now red, or is red with other words. Call this once pytest has written its own JUnit file."""
    for report, row in revised:
        if report.failed:
            report.longrepr = failure_of(row)
        else:
            late = pytest.TestReport(report.nodeid, report.location, {}, "failed", failure_of(row), "teardown")
            config.hook.pytest_runtest_logreport(report=late)
    if revised and (path := config.getoption("xmlpath", None)):
        _revise_junit(config.invocation_params.dir / os.path.expanduser(os.path.expandvars(path)), revised)


def _revise_junit(path: Path, revised: Revised) -> None:
    tree = ElementTree.parse(path)
    rows = {row["id"]: (Path(report.fspath).name, row) for report, row in revised}
    for suite in tree.iter("testsuite"):
        for case in suite.iter("testcase"):
            file, row = rows.get(case.get("name", ""), ("", None))
            if row and case.get("classname", "").endswith(file):
                case[:] = [part for part in case if part.tag not in ("failure", "skipped")]
                ElementTree.SubElement(case, "failure", message=failure_of(row)).text = failure_of(row)
        suite.set("failures", str(len(suite.findall("testcase/failure"))))
        suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    tree.write(path, "utf-8", xml_declaration=True)
