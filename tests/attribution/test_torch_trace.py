"""The traces are of tests/data/steps/record.py, whose functions begin on these lines."""

import json

import pandas as pd
import pytest

from dualmode.attribution.recorded import recorded_step
from dualmode.attribution.torch_arguments import operator_use
from dualmode.attribution.torch_trace import TorchHistory
from dualmode.exports.readers import read_export
from tests.exports.torch_traces import STEPS, events_of, loaded, saved, text_of, without

FORWARD, MIX, LOAD, STEP = (f"record.py:{line}" for line in (18, 26, 31, 36))
ROWS = 32 * 32 * 32


def step_of(path):
    export = read_export(path)
    return recorded_step(export, TorchHistory(export))


def calls_of(step, op, **wanted):
    pairs = ((step.sites[call.site], call) for call in step.calls)
    return [(s, call) for s, call in pairs if s.op == op and all(getattr(s, k) == v for k, v in wanted.items())]


@pytest.fixture(scope="module")
def detailed():
    return step_of(STEPS / "detailed.json.gz")


@pytest.fixture
def changed(tmp_path):
    return lambda trace: step_of(saved(trace, tmp_path / "trace.json"))


def test_each_kernel_has_the_operator_that_the_profiler_itself_links_it_to(detailed):
    trace = loaded("detailed")
    names = {event["args"]["External id"]: event["name"] for event in events_of(trace, "cpu_op")}
    linked = [names[kernel["args"]["External id"]] for kernel in events_of(trace, "kernel")]
    pairs = set(zip(linked, (site.op for site in detailed.launch_sites), strict=True))
    assert {(inner, op) for inner, op in pairs if inner != op} == {
        ("aten::cudnn_convolution", "aten::convolution"),
        ("aten::add_", "aten::convolution"),
        ("aten::sum", "aten::convolution_backward"),
        ("aten::_cudnn_attention_forward", "aten::_scaled_dot_product_cudnn_attention"),
        ("aten::_cudnn_attention_backward", "aten::_scaled_dot_product_cudnn_attention_backward"),
    }
    assert detailed.step.sound
    assert {site.location for site in detailed.launch_sites} == {FORWARD, MIX, STEP}


def test_a_linear_layer_has_its_module_shapes_flops_and_bytes(detailed):
    found = calls_of(detailed.step, "aten::addmm")
    site, call = found[0]
    assert (site.module, site.location, site.code) == (("Net", "Linear"), FORWARD, "aten::linear")
    assert (site.shapes, site.part, site.ranges) == ("bf16[64], bf16[32768,64], bf16[64,64]", "forward", ("train",))
    assert (call.flops, call.math) == (2 * ROWS * 64 * 64, "bf16")
    assert call.bytes == 2 * (64 + ROWS * 64 + 64 * 64 + ROWS * 64)
    assert [call.visit for _, call in found] == [0, 1, 2, 3]


def test_a_convolution_counts_once_for_all_its_kernels_but_not_for_a_copy_in_it(detailed):
    assert [call.flops for _, call in calls_of(detailed.step, "aten::convolution")] == [2 * ROWS * 64 * 16 * 9] * 2
    copies = calls_of(detailed.step, "aten::copy_", code="aten::convolution_backward")
    assert {(call.flops, call.movement) for _, call in copies} == {(None, "layout")}


def test_causal_attention_counts_the_lower_triangle(detailed):
    _, call = calls_of(detailed.step, "aten::_scaled_dot_product_cudnn_attention")[0]
    assert call.flops == 32 * 4 * (1024 * 1025 / 2) * 2 * (64 + 64)


def test_a_copy_names_the_operator_that_the_user_called(detailed):
    site, call = calls_of(detailed.step, "aten::copy_", code="aten::repeat_interleave")[0]
    assert (site.location, call.bytes) == (FORWARD, 2 * ROWS * 64 * (1 + 4))


def test_a_python_number_is_no_input(detailed):
    site, call = calls_of(detailed.step, "aten::add", location=MIX)[0]
    assert (site.shapes, call.bytes) == ("fp32[32,1024,64]", 2 * 4 * ROWS * 64)


def test_a_list_of_tensors_has_shapes_but_no_bytes(detailed):
    site, call = calls_of(detailed.step, "aten::_foreach_add_")[0]
    parameters = 64 * 16 * 9 + 64 + 2 * (64 * 64 + 64)
    assert (site.part, site.location, call.bytes) == ("optimizer", STEP, None)
    assert site.shapes.startswith(f"[{parameters}] in 6 tensors")


@pytest.mark.parametrize("arrows", [True, False])
def test_a_backward_kernel_has_the_module_and_line_of_its_forward_operator(changed, arrows):
    step = changed(without(loaded("detailed"), lambda event: not arrows and event.get("cat") == "fwdbwd")).step
    expected = {
        "aten::sigmoid_backward": (("Net",), MIX),
        "aten::mm": (("Net", "Linear"), FORWARD),
        # The cast in load() carries the convolution's sequence number too.
        "aten::convolution_backward": (("Net", "Conv2d"), FORWARD),
        "aten::div": ((), STEP),
    }
    for op, (module, line) in expected.items():
        found = {(s.module, s.location, s.user_location, s.forward_location, s.part) for s, _ in calls_of(step, op)}
        assert found == {(module, line, line, line, "backward")}


def test_another_threads_sequence_numbers_do_not_mislead(changed, detailed):
    trace = loaded("detailed")
    forward = [event for event in events_of(trace, "cpu_op") if event["args"].get("Fwd thread id") == 0]
    trace["traceEvents"] += [event | {"tid": 5, "ts": event["ts"] + 1} for event in forward]
    assert changed(trace).launch_sites == detailed.launch_sites


def test_a_backward_written_in_python_has_its_own_line(changed):
    trace = loaded("detailed")
    for node in events_of(trace, "cpu_op"):
        if node["name"] == "SigmoidBackward0":
            trace["traceEvents"].append(node | {"cat": "python_function", "name": "own.py(7): backward", "args": {}})
    site, _ = calls_of(changed(trace).step, "aten::sigmoid_backward")[0]
    assert (site.location, site.forward_location, site.module) == ("own.py:7", MIX, ("Net",))


def test_a_gradients_accumulation_has_the_line_that_called_backward():
    sites = {site for site, _ in calls_of(step_of(STEPS / "compiled.json.gz").step, "aten::add_")}
    assert {(site.part, site.location, site.forward_location) for site in sites} == {("backward", "p2.py:11", None)}


def test_compiled_code_has_the_librarys_line_and_the_users():
    step = step_of(STEPS / "compiled.json.gz").step
    ((site, call),) = calls_of(step, "triton::triton_poi_fused_mul_silu_0")
    assert (site.location, site.user_location) == ("modeling_llama.py:174", "p2.py:11")
    assert call.bytes == 3 * 2 * 512 * 5632
    # Inductor passes the result as out=, which must not count as an input as well.
    assert calls_of(step, "aten::mm")[0][1].bytes == 2 * (512 * 2048 + 2048 * 5632 + 512 * 5632)


@pytest.mark.parametrize(
    ("path", "location", "user_location"),
    [
        ("models/blocks.py", "blocks.py:26", "blocks.py:26"),
        ("/home/me/blocks.py", "blocks.py:26", "blocks.py:26"),
        ("timm/blocks.py", "blocks.py:26", FORWARD),
        ("/opt/env/lib/python3.12/site-packages/rare/blocks.py", "blocks.py:26", FORWARD),
        ("torch/nn/functional.py", FORWARD, FORWARD),
        ("contextlib.py", FORWARD, FORWARD),
        ("/usr/lib/python3.9/contextlib.py", FORWARD, FORWARD),
        ("<eval_with_key>.3", FORWARD, FORWARD),
    ],
)
def test_a_path_tells_whose_line_it_is(changed, path, location, user_location):
    step = changed(json.loads(text_of("detailed").replace("record.py(26)", f"{path}(26)"))).step
    site, _ = calls_of(step, "aten::sigmoid")[0]
    assert (site.location, site.user_location) == (location, user_location)


def test_a_script_may_be_named_like_a_module_of_pythons(changed):
    step = changed(json.loads(text_of("detailed").replace("record.py(", "trace.py("))).step
    assert calls_of(step, "aten::sigmoid")[0][0].user_location == "trace.py:26"


def test_a_kernel_that_triton_launches_is_not_the_operators_around_it(changed):
    trace = loaded("detailed")
    sigmoid = next(event for event in events_of(trace, "cpu_op") if event["name"] == "aten::sigmoid")
    trace["traceEvents"].append(sigmoid | {"cat": "python_function", "name": "triton/runtime/jit.py(695): run"})
    next(k for k in events_of(trace, "kernel") if "sigmoid" in k["name"])["name"] = "gate"
    ((site, call),) = calls_of(changed(trace).step, "triton::gate")
    assert (site.location, site.shapes, call.bytes) == (MIX, None, None)


def test_without_shapes_and_stacks_the_operators_and_parts_are_the_same(detailed):
    bare = step_of(STEPS / "bare.json.gz").launch_sites
    assert [(s.op, s.part, s.code) for s in bare] == [(s.op, s.part, s.code) for s in detailed.launch_sites]
    assert {(site.shapes, site.location, site.module) for site in bare} == {(None, None, ())}


def test_a_graphs_kernels_are_one_call_and_other_libraries_have_no_operator():
    step = step_of(STEPS / "mixed.json.gz").step
    by_op = {}
    for operation in step.operations:
        by_op.setdefault(step.sites[step.calls[operation.call].site].op, []).append(operation)
    assert (len(by_op["CUDA graph"]), len({operation.call for operation in by_op["CUDA graph"]})) == (3, 1)
    assert [step.kernels[each.kernel].name for each in by_op[None][:2]] == ["k", "cupy_add__float64_float_float64"]


def test_a_wait_has_the_operator_that_waited(detailed):
    sites = [detailed.step.sites[wait.site] for wait in detailed.step.waits[:2]]
    assert [(site.code, site.location) for site in sites] == [("aten::to", LOAD), ("aten::item", STEP)]


def test_the_longest_gap_is_held_by_the_sleep(detailed):
    operations = detailed.step.operations
    _, at = max((operations[at].start_us - operations[at - 1].end_us, at) for at in range(1, len(operations)))
    site = detailed.step.sites[operations[at].held_by]
    assert (site.op, site.location) == ("time.sleep", LOAD)


def test_a_span_goes_to_the_innermost_call_that_covers_half_of_it():
    export = read_export(STEPS / "detailed.json.gz")
    sleep = export.host.functions.query("name == '<built-in function sleep>'").iloc[1]
    end_ns = sleep["start_ns"] + sleep["duration_ns"]
    spans = pd.DataFrame(
        {"start_ns": [end_ns - sleep["duration_ns"] * times for times in (1.9, 2.1)], "end_ns": end_ns}
    )
    spans.loc[2] = [-2e6, -1e6]
    inner, outer, nothing = TorchHistory(export).busiest(spans.assign(process=1197.0, thread=1197.0))
    assert (inner.op, outer.op, outer.location, nothing) == ("time.sleep", None, STEP, None)


def test_the_number_of_a_scheduled_step_is_no_label(changed):
    sites = changed(json.loads(text_of("bare").replace('"train"', '"ProfilerStep#4"'))).launch_sites
    assert {site.ranges for site in sites} == {(), ("Optimizer.step#SGD.step",)}


@pytest.mark.parametrize(
    ("inputs", "shapes"),
    [
        (b'[[[4,8],[]],null,["float","Scalar"],null]', "fp32[4,8]"),
        (b"[[[4,8],[]],null,null,null]", "[4,8]"),
        (b'[[[4,8]],[[8,1]],["c10::Float4_e2m1fn_x2"],[""]]', "[4,8]"),
        (b'[[[],[]],[[],[]],["TensorList","Scalar"],["","2."]]', None),
    ],
)
def test_what_a_trace_lacks_of_an_argument_stays_unknown(inputs, shapes):
    assert operator_use("aten::mul", inputs).shapes == shapes
