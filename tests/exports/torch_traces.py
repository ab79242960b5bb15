"""The recorded traces of torch.profiler, as plain JSON that a test can look into, change and save."""

import gzip
import json

from tests.conftest import ROOT

STEPS = ROOT / "tests" / "data" / "steps"


def text_of(name):
    return gzip.decompress((STEPS / f"{name}.json.gz").read_bytes()).decode()


def loaded(name, **options):
    return json.loads(text_of(name), **options)


def events_of(trace, *categories):
    """In the order of their starts."""
    return sorted((event for event in trace["traceEvents"] if event.get("cat") in categories), key=lambda e: e["ts"])


def without(trace, unwanted):
    return trace | {"traceEvents": [event for event in trace["traceEvents"] if not unwanted(event)]}


def saved(trace, path):
    path.write_text(json.dumps(trace))
    return path
