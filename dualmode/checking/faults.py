"""The ways in which a result can be wrong, each as a note with its evidence and next step."""

from dualmode.gpu.protocol import Mismatch
from dualmode.runs.callers import Caller
from dualmode.runs.records import Note
from dualmode.text.phrases import format_count
from dualmode.text.units import format_time


class WrongResultError(Exception):
    """Costs a variant its time: a speed of wrong work means nothing."""

    def __init__(self, code: str, evidence: str, advice: str, error: float | None = None) -> None:
        super().__init__(evidence)
        self.note = Note(code, evidence, advice, "error")
        self.error = error


def unseen_stream(unseen_us: float, caller: Caller) -> WrongResultError:
    return WrongResultError(
        "unseen-stream",
        f"about {format_time(unseen_us)} of each call runs on a stream that the timer does not see.",
        "Launch on the current stream, or make the other stream wait for it and join it again with events. "
        f"{caller.option('timer', 'sync')} sees every stream, at the price of including the host's time.",
    )


def no_gpu_work(evidence: str) -> WrongResultError:
    advice = "Check that it launches a kernel on every call, and that its arrays are on the GPU."
    return WrongResultError("no-gpu-work", f"the callable gives the GPU nothing to do: {evidence}.", advice)


def input_overwritten(position: int) -> WrongResultError:
    return WrongResultError(
        "input-overwritten",
        f"the launch changed input array {position + 1}, so later launches would get other data.",
        "If that is meant, list the array in updates=. If not, look for a write out of bounds.",
    )


def unwritten(name: str, count: int, elements: int) -> WrongResultError:
    extent = "was never written" if count == elements else f"has {count:,} of its {elements:,} elements unwritten"
    return WrongResultError(
        "output-unwritten",
        f"{name} {extent}.",
        "Check the grid size and the bounds, and that the callable writes to the arrays it is passed. "
        "For a buffer that is only partly filled, pass a view of that part, or list it in inputs= and updates=.",
    )


def cached_answer(name: str) -> WrongResultError:
    return WrongResultError(
        "cached-answer",
        f"{name} kept the answer for the earlier inputs after they were changed.",
        "The callable must compute from the arrays it is passed, on every call.",
    )


def wrong_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> WrongResultError:
    evidence = f"{name} has the shape {shape}, and the reference {expected}."
    return WrongResultError("wrong-shape", evidence, "Correct whichever of the two is wrong.")


def wrong_count(results: int, expected: int) -> WrongResultError:
    return WrongResultError(
        "wrong-shape",
        f"the launch has {format_count(results, 'result')}, and the reference {expected}.",
        "The reference returns a value for each of outputs= and updates=, or else for each array that run returns. "
        "Pass an array that it only writes as outputs=.",
    )


def wrong_values(name: str, found: Mismatch, tolerance: float, data: str) -> WrongResultError:
    evidence = (
        f"{name} is wrong in {found.wrong:,} of {format_count(found.elements, 'element')}{data}. "
        f"At {list(found.first_wrong or ())} it is {found.result_there:.6g}, not {found.reference_there:.6g}."
    )
    if found.nans and found.result_there != found.result_there:
        advice = "Outputs start as NaN, so an array that the kernel reads or adds to belongs in inputs= and updates=."
        return WrongResultError("nan", evidence, advice)
    if found.zeros == found.elements:
        advice = "Small values count: the tolerance follows their scale."
        return WrongResultError("all-zeros", f"{evidence} Every element is 0.", advice, found.worst_error)
    advice = "Check the indexing, and that the callable reads only the arrays it is passed."
    if data:
        advice = "It must compute from the arrays it is passed. If they depend on each other, set vary_inputs=False."
    elif found.worst_error < 100 * tolerance:
        advice = 'If this is only rounding, raise tolerance=; for fp32 on tensor cores, set math="tf32".'
    evidence += f" The largest error is {found.worst_error:.2g}, against a tolerance of {tolerance:.2g}."
    return WrongResultError("wrong-result", evidence, advice, found.worst_error)
