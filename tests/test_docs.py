"""The manual is run: each page's `sh` and `python` blocks, in order, beside the examples and a recorded run."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer

from dualmode.cli.app import app
from tests.conftest import ROOT, python_path

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_GPU = re.compile(
    r"dualmode (bench|run|explain|profile) (?!--help)|dualmode doctor|(dm\.(bench|explain|profile|fill)|do_bench)\("
)
SETS_UP = re.compile(r"scripts/(quickstart|test)|pip install")  # tests/test_packaging.py has these


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    return [block for block in found if not SETS_UP.search(block)]


def scripts():
    """A page's commands that need no GPU also run alone, so that they are tested everywhere."""
    for page in (page for page in PAGES if page.stem != "tutorial"):  # test_tutorial.py follows that one
        for language in ("sh", "python"):
            whole = "\n".join(blocks(page, language))
            if NEEDS_GPU.search(whole):
                yield pytest.param(language, whole, id=f"{page.stem}-{language}-gpu", marks=pytest.mark.gpu)
            if plain := "\n".join(block for block in blocks(page, language) if not NEEDS_GPU.search(block)):
                yield pytest.param(language, plain, id=f"{page.stem}-{language}")


@pytest.mark.parametrize(("language", "script"), list(scripts()))
def test_a_pages_blocks_run(tmp_path, language, script):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    written = re.findall(r"-o (\S+)", script)
    for run in set(re.findall(r"reports/[a-z][\w-]*", script)).difference(written):
        shutil.copytree(ROOT / run, tmp_path / run)
    command = f'dualmode() {{ {shlex.quote(sys.executable)} -m dualmode "$@"; }}\n'
    arguments = ["bash", "-ec", command + script] if language == "sh" else [sys.executable, "-c", script]
    env = {**os.environ, "PYTHONPATH": python_path(ROOT)}
    done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(app).commands.values()
    options = {name for command in commands for param in command.params for name in param.opts if name[:2] == "--"}
    assert {name for name in options if not re.search(rf"{name}(?![\w-])", manual)} == set()
