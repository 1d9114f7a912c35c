"""The docs agree with the code, and with each other."""

import re
import runpy
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt
from support.checkout import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("csrc/**/*.md")])
# hubkernels sets these for its own child processes.
INTERNAL = {"NESTED", "PASS", "PRETEND", "SESSION", "SUPERVISOR", "TEST_TASK", "WATCH"}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [text.content for opening, text in pairwise(found) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_page_of_commands_is_current():
    script = runpy.run_path(str(ROOT / "scripts/generate_commands_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run that script"


def test_each_variable_that_the_code_reads_is_listed():
    code = "\n".join(file.read_text(encoding="utf-8") for file in ROOT.glob("hubkernels/**/*.py"))
    read = set(re.findall(r'environ\.get\("([A-Z_]+)"', code)) | set(re.findall(r'"(HUBKERNELS_\w+)"', code))
    read -= {f"HUBKERNELS_{name}" for name in INTERNAL} | {"PYTHONPATH", "CCACHE_SLOPPINESS"}
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/environment.md").read_text(encoding="utf-8")))
    assert read - listed == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    links = [
        each.attrs.get("href") or each.attrs.get("src")
        for line in tokens(page)
        for each in line.children or ()
    ]
    broken = []
    for link in filter(None, links):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and (not target.exists() or (anchor and anchor not in anchors(target))):
            broken.append(link)
    assert broken == []


def test_the_readme_names_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
