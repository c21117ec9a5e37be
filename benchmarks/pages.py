"""Writes measured tables into the documentation pages."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def replace_section(name, text, page_name="performance.md"):
    """Replace the text between `<!-- name -->` and the next `<!-- end -->` in the page."""
    page = DOCS_DIRECTORY / page_name
    section_pattern = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(section_pattern.sub(lambda _: text, page.read_text(), count=1))
