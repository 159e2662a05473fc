"""The manual's examples run as they stand. Blocks that need a cluster or a user's file say `py`."""

import re
from pathlib import Path

import pytest
from support import run_script

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    run_script(f"import brian2; brian2.prefs.codegen.target = 'numpy'\n{EXAMPLES[page]}", tmp_path)
