"""What programs may rely on, as plain data. `python -m tests.released.surface FILE` records it for a release."""

import importlib
import inspect
import json
import sys
import tempfile
import typing
from pathlib import Path

import typer
from typer.testing import CliRunner

import dualmode as dm
from dualmode.cli.app import app
from dualmode.suite import BUILT_IN

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests/data/runs/format-1"
GEMM = ROOT / "reports/gemm"
EXPORTS = ROOT / "tests/data/exports"


def commands():
    def describe(command, param):
        annotation = typing.get_type_hints(command.callback)[param.name]
        kinds = (annotation, *typing.get_args(annotation))
        choices = [word for kind in kinds if typing.get_origin(kind) is typing.Literal for word in kind.__args__]
        return {
            "default": param.default,
            "optional": not param.required or None,
            "flag": getattr(param, "is_flag", False),
            "repeatable": param.multiple or param.nargs == -1,
            "choices": dict.fromkeys(choices),
        }

    root = typer.main.get_command(app)
    return {
        name: {spelling: describe(command, param) for param in command.params for spelling in param.opts}
        for name, command in {"dualmode": root, **root.commands}.items()
    }


def parameters(function):
    """By name, each with its place if it can be passed by position. `**options` gives those of its TypedDict."""
    found = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            found |= {name: {} for name in typing.get_args(parameter.annotation)[0].__annotations__}
        elif parameter.name != "self":
            found[parameter.name] = {"kind": parameter.kind.name}
            if parameter.kind != parameter.KEYWORD_ONLY:
                found[parameter.name]["place"] = place
            if parameter.default is not parameter.empty:
                found[parameter.name]["default"] = repr(parameter.default)
    return found


def members(kind, *further):
    names = [name for name in vars(kind) if not name.startswith("_")] + list(further)
    return {name: parameters(f) if inspect.isfunction(f := getattr(kind, name)) else {} for name in names}


def exports():
    found = {}
    for name in dm.__all__:
        value = getattr(dm, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            bases = dict.fromkeys(base.__name__ for base in value.__mro__)
            found[name] = {"exit_status": value.exit_status, "bases": bases}
        elif inspect.isclass(value):
            found[name] = members(value, "__init__")
        else:
            found[name] = parameters(value) if callable(value) else {}
    return found


def returned_objects():
    """Their classes are not exported, but programs use their members."""
    module = dm.load_cu(ROOT / "examples/row_sums.cu")
    return {
        "workload": members(type(dm.workload(lambda: None)), "__call__"),
        "module": members(type(module), "__getitem__"),
        "kernel": members(type(module["any"]), "__call__"),
        "host function": members(type(module.host("any")), "__call__"),
        "note": members(type(dm.load(FORMAT_1).notes[0])),
    }


def suite():
    def describe(axis):
        return {"kind": axis.kind, "values": axis.values, "choices": dict.fromkeys(axis.choices), "sets": axis.sets}

    workloads = {name: getattr(importlib.import_module(f"dualmode.suite.{name}"), name) for name in BUILT_IN}
    return {name: {axis.name: describe(axis) for axis in found.axes} for name, found in workloads.items()}


def printed(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        output = ["-o", folder] * (arguments[0] == "report")
        done = CliRunner().invoke(app, [*map(str, arguments), "--json", *output], catch_exceptions=False)
    return json.loads(done.stdout)


def columns():
    results = dm.load(GEMM)
    tables = {
        "report.csv": results.to_frame(),
        "kernels.csv": results.kernels(),
        "samples": results.samples(),
        "list": printed("list")[0],
        "list TARGET": printed("list", "axpy")[0],
        "report RUN": printed("report", GEMM)[0],
        "report EXPORT": printed("report", EXPORTS / "known_raw.csv")[0],
        "report CALLS": printed("report", EXPORTS / "known_nsys_cuda_api_sum.csv")[0],
        "compare RUN": printed("compare", GEMM, GEMM)[0],
        "compare EXPORT": printed("compare", *[EXPORTS / "known_raw.csv"] * 2)[0],
    }
    return {name: dict.fromkeys(table) for name, table in tables.items()}


def format_1():
    """Every value of the stored run. A note keeps its code and level; its words may change."""
    results = dm.load(FORMAT_1)
    tables = {"rows": results.to_frame().drop(columns="notes"), "kernels": results.kernels()}
    tables["samples"] = results.samples().reset_index()
    values = {name: json.loads(table.to_json(orient="index")) for name, table in tables.items()}
    return values | {"ok": results.ok, "notes": {note.code: note.level for note in results.notes}}


PARTS = {part.__name__: part for part in (commands, exports, returned_objects, suite, columns, format_1)}


def facts(tree, path=()):
    """One line for each leaf, so that a later release may add to any branch."""
    if isinstance(tree, dict):
        return [" / ".join(path), *(line for key in tree for line in facts(tree[key], (*path, str(key))))]
    return [" / ".join(path) + ("" if tree is None else f" = {json.dumps(tree)}")]


def leaves(part):
    lines = facts(PARTS[part](), (part,))
    return [line for line, after in zip(lines, [*lines[1:], ""], strict=True) if not after.startswith(f"{line} / ")]


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("".join(f"{line}\n" for part in PARTS for line in leaves(part)))
