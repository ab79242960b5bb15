"""What to write instead of `dm.bench(f, x, dim=-1)`."""

import ast
import difflib
import inspect
import linecache
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

_LIKE = 0.8


def misplaced_keywords(
    function: Callable[..., object], unknown: Sequence[str], case_options: Collection[str], variants: bool
) -> str:
    """The message for the `unknown` keywords of a call of `function` that is now running."""
    known = [*inspect.signature(function).parameters, *case_options]
    message = f"dm.{function.__name__} has no option {unknown[0]!r}."
    if like := difflib.get_close_matches(unknown[0], known, 1, _LIKE):
        message += f" Did you mean {like[0]!r}?"
    call = _running_call(function)
    if not (call and call.args and {keyword.arg for keyword in call.keywords}.issuperset(unknown)):
        keywords = [ast.keyword(name, ast.Constant(...)) for name in unknown]
        arguments: list[ast.expr] = [ast.Name("run"), ast.Starred(ast.Name("args"))]
        call = ast.Call(ast.Name(f"dm.{function.__name__}"), arguments, keywords)
    run, bound = ast.unparse(call.args[0]), ", ".join(ast.unparse(k) for k in call.keywords if k.arg in unknown)
    wrapped = f"functools.partial({'f' if variants else run}, {bound})"
    call.args[0] = ast.Name(f"{{name: {wrapped} for name, f in {run}.items()}}" if variants else wrapped)
    call.keywords = [keyword for keyword in call.keywords if keyword.arg not in unknown]
    return f"{message} To pass it to the callable, import functools and write:\n    {ast.unparse(call)}"


def _running_call(function: Callable[..., object]) -> ast.Call | None:
    """The user's own expression, where Python has its source."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not function.__code__:
        frame = frame.f_back
    if frame is None or frame.f_back is None:
        return None
    caller = inspect.getframeinfo(frame.f_back, context=0)
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(caller.filename)))):
            if isinstance(node, ast.Call) and caller.positions == (
                node.lineno,
                node.end_lineno,
                node.col_offset,
                node.end_col_offset,
            ):
                return None if node.args and isinstance(node.args[0], ast.Starred) else node
    return None
