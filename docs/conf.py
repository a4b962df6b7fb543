"""Sphinx's settings for `make docs`. The pages are plain Markdown, which a code host shows too."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
SOURCE_SUFFIXES = ".py", ".yaml"  # of the files that the page of a folder shows
# A link to a file or a folder that is no page or picture of the manual.
SOURCE_LINK = re.compile(r"\]\((\.\./[^)#]+|examples[^)#]*)\)")

project = html_title = "marl-run"
extensions = ["myst_parser"]
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 4
myst_url_schemes = {"http": None, "https": None, "source": "source/{{path}}.html"}
highlight_language = "none"
smartquotes = False  # they would turn the -- of a flag into a dash
html_theme = "furo"
html_copy_source = False
html_show_copyright = False
html_use_index = False


def add_navigation(app, name, source):
    """The sidebar has the sections of index.md, each with the pages that it lists."""
    if name != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = re.findall(r"^\| \[(.+?)\]\((\w+)\.md\)", section, re.M)
        entries = "".join(f"{title} <{page}>\n" for title, page in pages)
        source[0] += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{entries}```\n"


def path_in_repository(link):
    """It raises if there is no such file, which fails the build."""
    return (DOCS / link).resolve(strict=True).relative_to(ROOT).as_posix()


def redirect_source_links(app, name, source):
    source[0] = SOURCE_LINK.sub(lambda link: f"](source:{path_in_repository(link[1])})", source[0])


def source_pages(app):
    """The site has a page for each file or folder of the repository that the manual links to."""
    links = {link for page in DOCS.glob("*.md") for link in SOURCE_LINK.findall(page.read_text())}
    for name in sorted(map(path_in_repository, links)):
        path = ROOT / name
        body = f"<h1>{escape(name)}</h1>"
        if path.is_file():
            body += highlighted(app, path)
        for file in sorted(path.rglob("*")):
            if file.suffix in SOURCE_SUFFIXES:
                body += f"<h2>{escape(file.relative_to(path).as_posix())}</h2>"
                body += highlighted(app, file)
        yield f"source/{name}", {"title": escape(name), "body": body}, "page.html"


def highlighted(app, file):
    language = file.suffix[1:] if file.suffix in SOURCE_SUFFIXES else "text"
    return app.builder.highlighter.highlight_block(file.read_text(), language, force=True)


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("source-read", redirect_source_links)
    app.connect("html-collect-pages", source_pages)
