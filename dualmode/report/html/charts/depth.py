"""The pipeline-depth model against the measurements."""

from dualmode.report.html.charts.chart import Chart, axis, guide, hover_text, series
from dualmode.studies.depth import DepthStudy
from dualmode.text.units import format_number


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
    return Chart(f"Pipeline depth: {study.title}", traces, layout, remarks, 300)
