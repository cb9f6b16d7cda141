"""The manual's links lead somewhere."""

import re

import pytest

from support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HAS_SOURCES = (ROOT / "meson.build").exists()  # which a bundle lacks


def prose(page):
    return re.sub(r"(?ms)^```.*?^```|^    [^\n]*", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for target, anchor in links(page):
        if HAS_SOURCES or target.is_relative_to(ROOT / "docs"):
            assert target.exists(), target
        assert not anchor or anchor in anchors(target), (target.name, anchor)


def test_the_readme_links_to_every_page():
    assert {target for target, _ in links(PAGES[0])} >= set(PAGES[1:])
