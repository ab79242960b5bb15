"""Fills the templates."""

import base64
import gzip
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jinja2

from dualmode.errors import MachineError
from dualmode.report.html import sections
from dualmode.report.html.case_details import case_details
from dualmode.report.html.charts.samples import samples_chart
from dualmode.report.html.environment import describe_environment
from dualmode.report.html.figures import page_figures
from dualmode.report.html.filtering import case_filtering, conclusion_filtering
from dualmode.report.html.rendering import page_templates
from dualmode.report.html.source_section import shown_source, source_allowance
from dualmode.report.html.step_section import step_section
from dualmode.report.tables.conclusions import conclusions
from dualmode.results.diagnosed import choose_diagnosed
from dualmode.results.model import RunSet
from dualmode.results.note_groups import some_names
from dualmode.text.escaping import printable

# Beyond this, the rows' details are packed: 1,000 cases have over 10 MB of them, and they pack 20 to 1.
_MOST_PLAIN_CHARACTERS = 1_000_000
_MOST_STEPS = 24


def render_page(results: RunSet) -> str:
    programs = list(map(sections.program_section, results.programs))
    figures, cases = page_figures(results), choose_diagnosed(results.rows)
    steps = list(map(step_section, results.explained[:_MOST_STEPS]))
    with source_allowance():
        details, packed_details = _plain_or_packed(
            _pieces("details.html", cases=case_details(results, cases), programs=programs, steps=steps)
        )
    tables = [(group, sections.result_columns(group)) for group in results.groups]
    has_charts = figures or any(samples_chart(row, "") for row in cases)
    return _render(
        "page.html",
        title=_title(results),
        results=results,
        trust_counts=Counter(row.trust for row in results.rows).most_common(),
        tables=[(group, columns, case_filtering(group, columns)) for group, columns in tables],
        positions={row: position for position, row in enumerate(cases)},
        findings={row: row.lead.finding.headline if row.lead else "" for row in cases},
        conclusions=[(each, conclusion_filtering(each)) for each in conclusions(results)],
        notes=results.note_groups,
        timed=sections.times_sections(results),
        programs=programs,
        steps=steps,
        steps_left_out=len(results.explained) - len(steps),
        figures=figures,
        environments=[describe_environment(run) for run in results.runs],
        details=details,
        packed_details=packed_details,
        plotly=_plotly() if has_charts else None,
    )


@cache
def prepare_page() -> None:
    for name in _templates().list_templates(extensions=["html"]):
        _templates().get_template(name)
    _plotly()


def render_fragment(results: RunSet) -> str:
    """The tables and notes alone, for a notebook: no script, and no style that reaches beyond them."""
    return _render("fragment.html", tables=sections.notebook_tables(results), notes=results.note_groups)


def _title(results: RunSet) -> str:
    if not results.rows and (timed := results.timed_programs):
        gpus = some_names(list(dict.fromkeys(gpu for times in timed for gpu in times.gpus)))
        return some_names(list(dict.fromkeys(times.name for times in timed))) + f" on {gpus}" * bool(gpus)
    if not results.rows:
        return f"Profile of {some_names(list(dict.fromkeys(program.name for program in results.programs)))}"
    workloads = some_names(list(dict.fromkeys(row.spec.workload for row in results.rows)))
    gpus = some_names([gpu for gpu in dict.fromkeys(row.gpu for row in results.rows) if gpu])
    return f"{workloads} on {gpus}" if gpus else workloads


def _render(template: str, **values: object) -> str:
    return "".join(_pieces(template, **values))


def _pieces(template: str, **values: object) -> Iterator[str]:
    return map(printable, _templates().get_template(template).generate(values))


def _plain_or_packed(pieces: Iterable[str]) -> tuple[str, str | None]:
    """A long text is never held as one string, which would take two bytes or more for each character."""
    data, characters = io.BytesIO(), 0
    for piece in pieces:
        data.write(piece.encode())
        characters += len(piece)
    return ("", _packed(data.getvalue())) if characters > _MOST_PLAIN_CHARACTERS else (data.getvalue().decode(), None)


@cache
def _templates() -> jinja2.Environment:
    environment = page_templates()
    environment.filters["shown_source"] = shown_source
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
