"""Commands that take either a workload, or any program after `--`."""

import dataclasses
import re
import shlex
import shutil
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand

from dualmode.errors import UsageError

_PROGRAM = "dualmode.program"


class TwoForms(TyperCommand):
    """The parser drops `--`, so the program is split off before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with_value = {name for param in self.params if not getattr(param, "is_flag", True) for name in param.opts}
        words = iter(enumerate(args))
        for index, word in words:
            if word == "--":
                if self.names_workloads(args[index + 1 :]):
                    break
                ctx.meta[_PROGRAM] = tuple(args[index + 1 :])
                return super().parse_args(ctx, args[:index])
            if word in with_value:
                next(words, None)
            elif _is_program(word):
                corrected = shlex.join(["dualmode", str(self.name), *args[:index], "--", *args[index:]])
                raise UsageError(f"{word} is a program, not a workload. Put -- before it: {corrected}")
        return super().parse_args(ctx, args)

    def names_workloads(self, words: Sequence[str]) -> bool:
        """Whether these words after `--` are targets all the same."""
        return False


class WorkloadsFirst(TwoForms):
    """For `bench`, where scripts may put `--` before a workload."""

    def names_workloads(self, words: Sequence[str]) -> bool:
        return all(map(_is_target, words))


def program_of(ctx: typer.Context, targets: Sequence[str] | None) -> tuple[str, ...] | None:
    """None for a workload."""
    words: tuple[str, ...] | None = ctx.meta.get(_PROGRAM)
    if bool(targets) == (words is not None):
        command = f"dualmode {ctx.command.name}"
        raise UsageError(f"Give either a workload or a program, as in `{command} gemm` or `{command} -- ./app ARGS`.")
    return words


def given_options(*groups: Any) -> list[str]:
    fields = ((group, field) for group in groups for field in dataclasses.fields(group))
    return [field.name for group, field in fields if getattr(group, field.name) != field.default]


def typed_options(ctx: typer.Context) -> list[str]:
    """Also those that were given their default value."""
    sources = {name: ctx.get_parameter_source(name) for name in ctx.params}
    return [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]


def refuse(ctx: typer.Context, given: Sequence[str], names: Sequence[str], needs: str) -> None:
    """An option that would do nothing is an error, since the user would take the result for what they asked."""
    for param in ctx.command.params:
        if param.name in names and param.name in given:
            raise UsageError(f"{param.opts[0]} needs {needs}.")


def _is_program(word: str) -> bool:
    return not word.startswith("-") and shutil.which(word) is not None and not _is_target(word)


def _is_target(word: str) -> bool:
    from dualmode.suite import BUILT_IN

    return word in BUILT_IN or bool(re.search(r"\.py(:[^/]*)?$", word))
