"""The pipeline-depth model against the measurements."""

from collections.abc import Sequence

from dualmode.report.html.charts.chart import Chart, axis, guide, hover_text, series
from dualmode.report.tables.columns import Column, filled, numbers
from dualmode.studies.depth import DepthStudy
from dualmode.text.units import format_number, format_percent, format_whole


def depth_chart(study: DepthStudy) -> Chart:
    stages = [point.stages for point in study.points]
    hover = [hover_text(f"{point.stages} stages", f"{format_number(point.tflops)} TFLOP/s") for point in study.points]
    traces = [series(0, "measured", stages, [point.tflops for point in study.points], hover)]
    fits = (("S/(S+κ)", study.plain, "dash", 1), ("with occupancy", study.with_occupancy, "dot", 2))
    for name, fit, dash, colour in fits:
        if fit:
            predicted = [prediction.predicted_tflops for prediction in fit.predictions]
            traces.append(guide(name, stages, predicted, dash, f"var(--series-{colour})"))
    layout = {"xaxis": axis("stages", tickvals=stages), "yaxis": axis("TFLOP/s", rangemode="tozero")}
    remarks = (study.description, study.plain.description, study.occupancy_description)
    return Chart(f"Pipeline depth: {study.context.title}", traces, layout, remarks, 300)


def depth_columns(study: DepthStudy) -> Sequence[Column]:
    columns = [
        numbers("stages", (point.stages for point in study.points), format_whole),
        numbers("TFLOP/s", (point.tflops for point in study.points), format_number),
        numbers("blocks/SM", (point.blocks_per_sm for point in study.points), format_whole),
        numbers("occupancy", (point.achieved_occupancy_pct for point in study.points), format_percent),
    ]
    for name, fit in (("S/(S+κ)", study.plain), ("with occ.", study.with_occupancy)):
        if fit:
            columns.append(numbers(name, (p.predicted_tflops for p in fit.predictions), format_number))
            columns.append(numbers("error", (p.error_pct for p in fit.predictions), "{:+.1f}%".format))
    return filled(columns)
