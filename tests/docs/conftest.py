from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(params=PAGES, ids=lambda page: page.name)
def page(request):
    return request.param


@pytest.fixture(scope="session")
def manual():
    """The text of each page, by its file's name."""
    return {page.name: page.read_text(encoding="utf-8") for page in PAGES}
