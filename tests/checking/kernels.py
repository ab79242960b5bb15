"""Scripted kernels from NumPy functions."""

import numpy as np

import dualmode as dm
from tests.scripted.gpu import launch


def kernel(body, us=100, **options):
    return lambda *arrays: launch(us, lambda: body(*arrays), **options)


def put(out, values, where=...):
    out[where] = values


def writing(function, **options):
    """Its last argument gets the function of the others."""
    return kernel(np.errstate(all="ignore")(lambda *arrays: put(arrays[-1], function(*arrays[:-1]))), **options)


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def case_of(functions, reference, *inputs, **options):
    """A builder. The output has the form of the first function's result."""
    named = functions if isinstance(functions, dict) else {"default": functions}
    out = np.empty_like(np.atleast_1d(next(iter(named.values()))(*inputs)))
    run = {name: writing(function) for name, function in named.items()}
    return lambda: dm.Case(run, inputs, (out,), reference=reference, **options)


def caught(rows):
    (row,) = rows
    assert (row.status, row.check.verdict, row.samples) == ("wrong", "failed", None), row.notes
    return row.notes[0].code


def warnings_of(row):
    assert row.status == "ok", row.notes
    return [note.code for note in row.notes if note.level != "info"]


def passes(rows):
    return all(warnings_of(row) == [] and row.check.verdict == "passed" for row in rows)
