"""The manual's examples run as they stand. Blocks that need a cluster or a user's file say `py`."""

import doctest
import re
import sys
from pathlib import Path

import pytest
from support import run_script

import evolbrian as eb

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    run_script(f"import brian2; brian2.prefs.codegen.target = 'numpy'\n{EXAMPLES[page]}", tmp_path)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if section:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
                anchors = {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}
                assert section in anchors, f"{page.name} links to {target}#{section}"


@pytest.mark.parametrize("name", eb.__all__)
def test_a_public_name_is_documented_and_its_example_runs(name):
    public = getattr(eb, name)
    assert public.__doc__ and not public.__doc__.startswith(f"{name}(")  # as a dataclass makes up
    assert any(re.search(rf"\b{name}\b", page.read_text()) for page in ROOT.glob("docs/*.md"))
    names = vars(sys.modules[public.__module__]) | {"eb": eb}
    for example in doctest.DocTestFinder().find(public, globs=names):
        assert not doctest.DocTestRunner().run(example).failed
