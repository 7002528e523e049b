"""A document as one self-contained HTML page."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from fairnorm.common import __version__
from fairnorm.reporting import figures
from fairnorm.reporting.blocks import Document


def render(document: Document) -> str:
    """The page. All text is escaped, and its policy forbids scripts and outside requests."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    blocks = [(type(block).__name__, block) for block in document.blocks]
    return template.render(
        title=document.title, blocks=blocks, svg=figures.svg, version=__version__
    )
