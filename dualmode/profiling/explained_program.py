"""`dualmode explain -- COMMAND`: the program under nsys, and then again under ncu for the top kernels alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dualmode.errors import MachineError
from dualmode.profiling.outcome import tool_missing
from dualmode.profiling.program import ProfiledProgram, ProgramRequest, profile_program
from dualmode.profiling.top_kernels import once_for_each_grid, these_launches, top_operations
from dualmode.results.model import RunSet
from dualmode.runs.folder import RunFolder
from dualmode.runs.methods import TOOL_FOR
from dualmode.runs.settings import Tool


def explain_program(
    program: ProgramRequest, folder: RunFolder, invocation: Sequence[str], on_start: Callable[[Tool], None]
) -> ProfiledProgram:
    """`program.tool` traces. A failure of ncu is only a note in the run, and a program that failed is not run again."""
    on_start(program.tool)
    traced = profile_program(program, folder, invocation)
    explanations = (each.explanation for each in RunSet.of(traced.run).programs)
    explanation = None if traced.error or not program.settings.top else next(filter(None, explanations), None)
    if explanation is None or not (top := top_operations(explanation, program.settings.top or 0)):
        return traced
    if program.settings.from_start:
        settings = these_launches(program.settings, explanation, top)
    else:  # nsys has not counted the launches before its range
        step = explanation.step
        settings = once_for_each_grid(program.settings, (step.kernel_at(at).name for at in top))
    on_start(tool := TOOL_FOR["counters"])
    try:
        profile_program(replace(program, tool=tool, settings=settings), folder)
    except MachineError as error:
        folder.write_profile(folder.new_profile_folder(tool, "counters"), tool_missing("counters", error))
    return ProfiledProgram(folder.read(), None)
