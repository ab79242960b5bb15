"""Stands the scripted GPU in for CUDA, in any Python that has this folder on its path."""

import functools
import importlib
import sys
import types


def _call(name, *args):
    return getattr(importlib.import_module("tests.scripted.gpu"), name)(*args)


opening = sys.modules["dualmode.gpu.opening"] = types.ModuleType("dualmode.gpu.opening")
opening.driver_cuda_version = lambda: (13, 0)
for _name in ("open_gpu", "describe_device", "device_count"):
    setattr(opening, _name, functools.partial(_call, _name))

sanitizer = sys.modules["dualmode.gpu.sanitizer"] = types.ModuleType("dualmode.gpu.sanitizer")
sanitizer.stop_pooling = lambda: importlib.import_module("tests.scripted.sanitizer").stop_pooling()
sanitizer.deliberate_error = lambda check: importlib.import_module("tests.scripted.sanitizer").DELIBERATE[check]
