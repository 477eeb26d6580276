"""Checks that the manual's links lead somewhere, and that the sources name pages that exist."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SOURCE_FOLDERS = "bench", "examples", "include", "packaging", "python", "src", "tests", "tools"


def prose(page):
    """The page without its code blocks and comments."""
    return re.sub(r"^ *```.*?^ *```|<!--.*?-->", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings: "## `hilo bench`" is `hilo-bench`."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def exists(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


class LinksTest(unittest.TestCase):
    def test_every_link_has_a_target(self):
        broken = [
            f"{page.relative_to(ROOT)}: {file}#{anchor}"
            for page in PAGES
            for file, anchor in links(page)
            if not exists(file, anchor)
        ]
        self.assertFalse(broken, "\n".join(broken))

    def test_the_readme_leads_to_every_page(self):
        linked = {file for file, _ in links(ROOT / "README.md")}
        self.assertEqual(set(ROOT.glob("docs/**/*.md")) - linked, set())

    def test_the_sources_name_pages_that_exist(self):
        broken = [
            f"{source.relative_to(ROOT)}: {path}#{anchor}"
            for folder in SOURCE_FOLDERS
            for source in (ROOT / folder).rglob("*")
            if source.suffix in (".c", ".h", ".def", ".py")
            for path, anchor in re.findall(
                r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", source.read_text()
            )
            if not exists(ROOT / path, anchor)
        ]
        self.assertFalse(broken, "\n".join(broken))


if __name__ == "__main__":
    unittest.main()
