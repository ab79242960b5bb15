"""Recognising and pairing files, which needs no PyTorch."""

import importlib.util
import json
from pathlib import Path

import msgspec
import pytest

from dualmode.errors import UsageError
from dualmode.workloads.loading.kernelbench.pairing import Pairing
from dualmode.workloads.loading.target import describe_all
from tests.conftest import ROOT
from tests.workloads.kernelbench.files import FUNCTIONS, IMPORTS, model, problem, solution, write

BOTH = problem() + model()


def described(paths, *overrides):
    return describe_all([str(path) for path in paths], overrides, on_stand_in=print)


def paired(paths):
    return [Pairing.of_target(info.target) for info in described(paths)]


def test_one_file_is_its_own_solution_and_a_problem_alone_has_none(tmp_path):
    both, alone = write(tmp_path, both=BOTH, alone=problem())
    assert [pairing.variants for pairing in paired([both]) + paired([alone])] == [{"ModelNew": both}, {}]


@pytest.mark.parametrize(
    "text",
    [
        solution(),
        BOTH,
        "from task import *\n" + model(),
        "```python\n" + solution(),
        "",
        "\0",
        IMPORTS + model("Model"),
    ],
    ids=["plain", "copies the problem", "imports it", "syntax error", "empty", "null byte", "misnamed"],
)
def test_a_problem_and_a_solution_pair_in_either_order(tmp_path, text):
    task, answer = write(tmp_path, task=problem(), answer=text)
    assert paired([task, answer]) == paired([answer, task]) == [Pairing(task, (answer,))]


def test_several_solutions_are_named_by_what_tells_them_apart(tmp_path):
    task, *others = write(tmp_path, task=problem(), a__new=solution(), b__new=solution(), fast=solution())
    assert list(paired([task, *others[:2]])[0].variants) == ["a/new", "b/new"]
    assert list(paired([task, *others[1:]])[0].variants) == ["new", "fast"]


@pytest.mark.parametrize("text", [BOTH, problem()])
def test_files_that_need_no_other_are_a_workload_each(tmp_path, text):
    assert [info.name for info in described(write(tmp_path, one=text, two=text))] == ["one", "two"]


@pytest.mark.parametrize(
    "ending", ["ModelNew = Model", "if True:\n    from fast import Fused as ModelNew", "from fast import *"]
)
def test_modelnew_need_not_be_a_class_statement(tmp_path, ending):
    both, _ = write(tmp_path, both=problem() + ending, fast="from both import *\n" + solution())
    assert paired([both]) == [Pairing(both, (both,))]


def test_names_that_only_a_files_own_test_imports_do_not_count(tmp_path):
    own_test = 'if __name__ == "__main__":\n    from {} import *\n'
    task, new = write(tmp_path, task=problem() + own_test.format("new"), new=solution() + own_test.format("task"))
    assert paired([task, new]) == [Pairing(task, (new,))]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"new": solution()}, "new.py has ModelNew, but no Model, get_inputs or get_init_inputs.*problem.py new.py"),
        ({"both": BOTH.replace("get_inputs", "inputs")}, "both.py has ModelNew, but no get_inputs"),
        ({"task": problem().replace("get_init_inputs", "f"), "new": BOTH}, "task.py has no get_init_inputs"),
        ({"task": FUNCTIONS}, "task.py has no Model"),
        ({"task": model("Model"), "new": solution()}, "task.py has no get_inputs or get_init_inputs"),
        ({"task": problem() + "def f(:"}, r'task.py", line \d+'),
        ({"a": problem(), "b": problem(), "new": solution()}, "new.py could be a solution of .*a.py or .*b.py"),
        ({"a": BOTH, "b": BOTH, "new": solution()}, "new.py could be a solution of"),
    ],
)
def test_files_that_cannot_be_paired_get_an_error_with_the_cause(tmp_path, texts, message):
    with pytest.raises(UsageError, match=message):
        described(write(tmp_path, **texts))


def test_a_file_with_a_workload_keeps_it_and_mixes_with_the_form(tmp_path):
    own = "import dualmode as dm\nModel = ModelNew = get_inputs = get_init_inputs = 0\n@dm.workload\ndef work(n=1): ..."
    work, task, new = write(tmp_path, work=own, task=problem(), new="import dualmode as dm\n" + solution())
    infos = described([task, "axpy", work, new])
    assert [info.target for info in infos] == [Pairing(task, (new,)).target, "axpy", f"{work}:work"]


def test_the_target_loads_again_whatever_the_files_are_called(tmp_path):
    task, new = tmp_path / "level 1" / "1_Größe (a).py", tmp_path / "run:2" / "new, 50%).py"
    for path, text in ((task, problem()), (new, solution())):
        path.parent.mkdir()
        path.write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    (info,) = described([new, task])
    assert (info.name, Pairing.of_target(info.target)) == (task.stem, Pairing(task, (new,)))
    assert (Path(info.target).parent, info.target.rpartition(":")[0]) == (task.parent, str(task))
    assert described([info.target]) == (info,)


@pytest.mark.parametrize("edited", ["task.py", "run/new.py", "run/kernels.py", "run/fused.cu"])
def test_the_source_hash_covers_both_files_and_what_they_name(tmp_path, edited):
    *paths, _ = write(tmp_path, task=problem(), run__new="import kernels\n" + solution(), run__kernels="'fused.cu'\n")
    (tmp_path / "run/fused.cu").write_text("")
    before = described(paths)[0].source_hash
    assert described(paths[::-1])[0].source_hash == before
    with (tmp_path / edited).open("a") as file:
        file.write("\n")
    assert described(paths)[0].source_hash != before


def test_a_description_with_every_axis_reaches_the_worker(tmp_path):
    (info,) = described(write(tmp_path, both=BOTH), "tolerance=0.01", "mode=eval", "math=tf32")
    assert msgspec.json.decode(msgspec.json.encode(info), type=type(info)) == info


def test_list_imports_no_file_and_shows_an_optional_axis_only_where_it_is_given(dualmode_cli, tmp_path):
    paths = write(tmp_path, task="open('imported', 'w')\n" + problem(), new="open('imported', 'w')\n" + solution())
    plain = dualmode_cli("list", *paths, "--json")
    assert json.loads(plain.stdout) == [{"workload": "task", "dtype": "as-written"}]
    varied = dualmode_cli("list", *paths, "--json", "-p", "dtype=float16", "-p", "tolerance=1e-2", "-p", "math=tf32")
    assert json.loads(varied.stdout) == [{"workload": "task", "dtype": "fp16", "math": "tf32", "tolerance": 0.01}]
    assert not (tmp_path / "imported").exists()


@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="PyTorch is installed")
def test_bench_without_pytorch_says_to_install_it(dualmode_cli):
    done = dualmode_cli("bench", ROOT / "examples/kernelbench/one_file.py")
    assert done.returncode == 3
    assert "Install torch" in done.stderr
