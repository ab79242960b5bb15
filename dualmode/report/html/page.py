"""Fills the templates."""

import base64
import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jinja2

from dualmode.errors import MachineError
from dualmode.report.html import sections
from dualmode.report.html.case_details import case_details
from dualmode.report.html.environment import describe_environment
from dualmode.report.html.templating import template_environment
from dualmode.report.tables.side_by_side import CAPTION, side_by_side
from dualmode.results.groups import group_rows
from dualmode.results.model import RunSet
from dualmode.results.note_groups import group_notes, some_names
from dualmode.text import units
from dualmode.text.escaping import printable
from dualmode.text.kernel_names import short_name
from dualmode.text.phrases import format_count

# Beyond this, the rows' details are packed: 1,000 cases have over 10 MB of them, and they pack 20 to 1.
_MOST_PLAIN_CHARACTERS = 1_000_000


def render_page(merged: RunSet) -> str:
    groups = group_rows(merged)
    programs = [sections.program(merged, name, export) for name, export in merged.programs]
    figures = sections.figures(merged, groups)
    cases = case_details(merged, groups)
    details = _render("details.html", cases=cases, programs=programs)
    has_charts = figures or any(case.samples for case in cases)
    return _render(
        "page.html",
        title=_title(merged),
        merged=merged,
        trust_counts=sections.trust_counts(merged),
        tables=[(group, sections.result_columns(group)) for group in groups],
        findings=[case.diagnoses[0][1].headline if case.diagnoses else "" for case in cases],
        side_by_side=(CAPTION, side_by_side(groups)),
        notes=group_notes(merged, groups),
        programs=programs,
        figures=figures,
        environments=[describe_environment(run) for run in merged.runs],
        details=details,
        packed_details=_packed(details.encode()) if len(details) > _MOST_PLAIN_CHARACTERS else None,
        plotly=_plotly() if has_charts else None,
    )


def render_fragment(merged: RunSet) -> str:
    """The tables and notes alone, for a notebook: no script, and no style that reaches beyond them."""
    groups = group_rows(merged)
    return _render("fragment.html", tables=sections.notebook_tables(merged, groups), notes=group_notes(merged, groups))


def _title(merged: RunSet) -> str:
    if not merged.rows:
        return f"Profile of {some_names([name for name, _ in merged.programs])}"
    workloads = some_names(list(dict.fromkeys(row.spec.workload for row in merged.rows)))
    gpus = some_names([gpu for gpu in dict.fromkeys(row.gpu for row in merged.rows) if gpu])
    return f"{workloads} on {gpus}" if gpus else workloads


def _render(template: str, **values: object) -> str:
    return printable(_templates().get_template(template).render(values))


@cache
def _templates() -> jinja2.Environment:
    environment = template_environment("dualmode.report.html")
    environment.filters |= {
        "time": units.format_time,
        "duration": units.format_duration_ns,
        "bytes": units.format_bytes,
        "percent": units.format_percent,
        "number": units.format_number,
        "counted": format_count,
        "short_name": short_name,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


@cache
def _plotly() -> str:
    """plotly.js from the plotly package, which is not imported. Packing it saves 2.8 MB of every report."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise MachineError("The plotly package is missing, so there are no charts. Run `pip install plotly`.")
    return _packed((Path(spec.origin).parent / "package_data" / "plotly.min.js").read_bytes())


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()
