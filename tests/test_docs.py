"""The code in the README and the manual runs, and so do the examples that need no download."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from test_runtime import python

import clarray

ROOT = Path(__file__).parents[1]
PAGES = [
    str(page.relative_to(ROOT))
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.setenv("CLARRAY_TUNING_FILE", str(tmp_path / "tuning.json"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    if any("import dask" in block for block in blocks):
        pytest.importorskip("distributed")
    done = python("-c", "\n".join(blocks))
    assert done.returncode == 0, done.stderr


def test_the_quickstart_saves_its_picture(tmp_path):
    done = python(ROOT / "examples/quickstart.py", "--out", tmp_path / "picture.png")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "picture.png").stat().st_size > 0


def test_the_frame_pipeline_builds_one_kernel():
    done = python(ROOT / "examples/frame_pipeline.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert "1 built, 60 launched" in done.stdout


def test_the_compiled_classifier_agrees_with_its_peer():
    done = python(ROOT / "examples/compiled_classifier.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert "us a frame" in done.stdout


def test_the_reference_is_current_and_has_every_name_that_numpy_lacks():
    pytest.importorskip("dask")
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert "\n".join(script["sections"]()) == (ROOT / "docs/reference.md").read_text("utf-8")
    listed = {name.partition(".")[0] for name in " ".join(script["TOPICS"].values()).split()}
    assert {name for name in vars(clarray) if name[0] != "_" and not hasattr(np, name)} <= listed


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
            text = (page.parent / path if path else page).read_text("utf-8")
            titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in ("", *anchors), (page.name, path, anchor)
