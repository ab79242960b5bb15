"""The filter's sums and other names are found by a column's header, so a renamed column must not lose them."""

import json
import re

from dualmode.report.comparison.html import render_html
from dualmode.report.html import filtering
from dualmode.report.html.page import render_page
from dualmode.report.html.sections import program_section
from dualmode.results.model import RunSet
from dualmode.results.opening import open_results
from dualmode.runs.records import Check
from dualmode.runs.settings import ProfileSettings
from tests.comparison import runs as compared
from tests.results import runs


def opened(path):
    return open_results([runs.DATA / path], None, ProfileSettings())


def tables(page):
    """The columns of each table with a filter, by the table's name."""
    found = re.findall(r'data-name="([^"]*)".*?<script type="application/json">(.*?)</script>', page, re.S)
    return [(name, json.loads(described)) for name, described in found]


def summed(results):
    return {name: sums(table) for name, table in tables(render_page(results))}


def sums(table):
    return [column["name"] for column in table["shown"] + table["hidden"] if column["adds"]]


def test_the_columns_that_are_parts_of_a_whole_are_summed():
    trace = opened("steps/detailed.json.gz")
    step = ["time", "share", "could save", "launches"]
    assert summed(trace) == {"step": step, "kernels": ["launches", "total", "share"]}
    assert summed(opened("exports/known_raw.csv")) == {"kernels": ["time", "share"]}
    assert {each.name: sums(each.described(columns)) for columns, each in program_section(*trace.programs).tables} == {
        "copy or memset": ["count", "total"],
        "API call": ["count", "total", "share"],
        "NVTX range": [],
        "idle gap": ["idle gap"],
    }


def test_every_header_that_has_other_names_is_that_of_a_column(reference, varied, tmp_path):
    check = Check(verdict="passed", rms_error=2e-7, yardstick=1e-7)
    record = runs.record(runs.spec(), runs.measurement(check=check, alone_time_us=12.0))
    checked = RunSet.of(runs.write_run(tmp_path, [record]).read())
    exports = map(
        opened, ("steps/detailed.json.gz", "steps/compiled.json.gz", "steps/mixed.json.gz", "exports/known_raw.csv")
    )
    pages = list(map(render_page, (reference, varied, checked, runs.published("decoder-block"), *exports)))
    sides = (compared.run(compared.case(row)) for row in (compared.timed(10.0), compared.timed(12.0, clock=1800.0)))
    pages.append(render_html(compared.compare(*sides)))
    headers = {
        column["name"] for page in pages for _, table in tables(page) for column in table["shown"] + table["hidden"]
    }
    assert filtering._OTHER_NAMES.keys() - headers == set()
