"""A comparison as JUnit XML: a test for each row, which fails exactly where the command's exit status does."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dualmode.comparison.model import Comparison
from dualmode.report.comparison.text import SITE_HEADING, ComparedLine, full_name, summarise
from dualmode.text.escaping import one_line

_PASSING = ("same", "faster", "faster-clock", "fixed", "added")


def render_junit(comparison: Comparison) -> str:
    lines = summarise(comparison).lines
    results = Counter(map(_result, lines))
    totals = {"tests": len(lines), "failures": results["failure"], "errors": 0, "skipped": results["skipped"]}
    attributes = {"name": "dualmode compare", **{name: str(count) for name, count in totals.items()}}
    root = Element("testsuites", attributes)
    suite = SubElement(root, "testsuite", attributes)
    properties = SubElement(suite, "properties")
    facts = {"base": comparison.base, "new": comparison.new, "times": comparison.times}
    for name, value in {**facts, "threshold": f"{comparison.threshold * 100:g}%"}.items():
        SubElement(properties, "property", name=name, value=one_line(value))
    names: Counter[str] = Counter()
    for line in lines:
        name = full_name(line.row)
        names[name] += 1
        numbered = f"{name} #{names[name]}" if names[name] > 1 else name
        _add_test(suite, line, numbered, one_line(line.row.workload or comparison.times))
    SubElement(suite, "system-out").text = "\n".join(
        one_line(str(remark)) for remark in (*comparison.differences, *comparison.notes)
    )
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _result(line: ComparedLine) -> str:
    """A row that is neither shown to be fine nor a regression is skipped, so that it does not count as a pass."""
    return "failure" if line.row.failing else "system-out" if line.row.outcome in _PASSING else "skipped"


def _add_test(suite: Element, line: ComparedLine, name: str, group: str) -> None:
    test = SubElement(suite, "testcase", classname=f"dualmode.{group}", name=name)
    if line.row.new_us is not None:
        test.set("time", f"{line.row.new_us / 1e6:.9f}")
    message = f"{line.row.outcome}: {line.base} → {line.new}, {line.change}" if line.change else line.row.outcome
    result = SubElement(test, _result(line), {} if _result(line) == "system-out" else {"message": message})
    result.text = "\n".join((message, *([f"{SITE_HEADING} {line.site}"] if line.site else []), *line.details))
