"""The code in the README and the manual runs, and so do the examples that need no download."""

import re
from pathlib import Path

import pytest
from test_runtime import python

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("devices", "fusion", "zero-copy", "copies", "kernels")),
]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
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
