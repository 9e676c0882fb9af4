import re

import pytest

from guardcal.domain.calibration.decisions import TRANSITIONS
from guardcal.runtime.settings import Settings
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_repository_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_every_setting_is_documented_with_its_default():
    page = (ROOT / "docs/configuration.md").read_text()
    documented = dict(re.findall(r"^\| `GUARDCAL_(\w+)` \| ?(\S*)", page, re.MULTILINE))
    assert documented.keys() == {name.upper() for name in Settings.model_fields}
    for name, field in Settings.model_fields.items():
        if type(field.default) is int:
            assert documented[name.upper()] == str(field.default)


def test_the_architecture_note_lists_every_transition_and_no_other():
    page = (ROOT / "docs/architecture.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \| (raised|cleared|noted) \|", page, re.MULTILINE)
    assert sorted(listed) == sorted(TRANSITIONS)


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text())
    assert set(linked) == {page.name for page in (ROOT / "docs").glob("*.md")}
