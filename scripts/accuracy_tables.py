"""The Markdown tables of accuracy.py, from its figures."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

LAUNCHES = 200
KERNELS = 9  # dualmode's own come first among the cases
Figures = dict[str, dict[str, Any]]


def middle(processes: Sequence[Figures], key: str) -> dict[str, float]:
    return {name: statistics.median(process[name][key] for process in processes) for name in processes[0]}


def methods(results: dict[str, Any]) -> dict[str, tuple[dict[str, float], dict[str, float]]]:
    """Each one's times and wall times."""
    ours = results["dualmode"]
    found = {
        f"`dm.bench`, `{key}`": (middle(ours, key), middle(ours, "wall_s")) for key in ("kernel_time_us", "time_us")
    }
    return found | {name: (middle([f], "time_us"), middle([f], "wall_s")) for name, f in results["peers"].items()}


def errors_pct(times: dict[str, float], truth: dict[str, float], names: Iterable[str]) -> list[float]:
    return [100 * abs(times[name] / truth[name] - 1) for name in names if name in times]


def summary(results: dict[str, Any]) -> str:
    truth = middle([results["nsys"]], "time_us")
    names = list(truth)
    rows = [["method", "cases", "mean error", "worst", "on the nine kernels", "wall time"], ["---"] + ["--:"] * 5]
    for method, (times, walls) in methods(results).items():
        errors, own = errors_pct(times, truth, names), errors_pct(times, truth, names[:KERNELS])
        figures = (f"{value:.1f}%" for value in (statistics.fmean(errors), max(errors), statistics.fmean(own)))
        rows.append([method, str(len(errors)), *figures, f"{1000 * statistics.median(walls.values()):.0f} ms"])
    return markdown(rows)


def cases(results: dict[str, Any]) -> str:
    truth, found = middle([results["nsys"]], "time_us"), methods(results)
    shown = [name for name in found if name.startswith("`dm.bench") or name in ("evict and CUPTI", "do_bench")]
    rows = [["case", "nsys, µs", *(name.removeprefix("`dm.bench`, ") for name in shown)]]
    rows.append(["---"] + ["--:"] * (len(shown) + 1))
    rows += [[name, f"{us:.4g}", *(f"{found[m][0][name] / us - 1:+.1%}" for m in shown)] for name, us in truth.items()]
    return markdown(rows)


def remarks(results: dict[str, Any]) -> str:
    ours = results["dualmode"]
    ranges = {
        name: max(p[name]["time_us"] for p in ours) / min(p[name]["time_us"] for p in ours) - 1 for name in ours[0]
    }
    widest = max(ranges, key=lambda name: ranges[name])
    lines = [f"{results['gpu']}. The {len(ours)} processes' time_us differ by at most {ranges[widest]:.1%} ({widest})."]
    for name in ours[0]:
        if warnings := sorted({code for process in ours for code in process[name]["warnings"]}):
            lines.append(f"Warnings on {name}: {', '.join(warnings)}.")
    return "\n".join([*lines, *(f"fp16 GEMM 8192: {row}" for row in results["regimes"])])


def markdown(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)
