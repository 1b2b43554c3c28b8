"""The docs' links lead somewhere, and their list of the public surface is complete."""

import re

import pytest
from helpers import ROOT

import fedsc

PAGES = sorted([ROOT / "README.md", *ROOT.glob("[!.]*/README.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_python_page_lists_every_public_name_and_its_example_runs():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in fedsc.__all__ if f"{name}`" not in text] == []
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], names)
    assert [len(own) for own in names["labels"]] == [len(own) for own in names["devices"]]
