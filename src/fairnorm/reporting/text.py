"""A document as plain text."""

from collections.abc import Iterator
from textwrap import fill

from fairnorm.reporting.blocks import Block, Document, Facts, Findings, Heading, Paragraph, Table

_WIDTH = 96


def render(document: Document) -> str:
    """Everything but the figures and the details."""
    parts = [f"{document.title}\n{'=' * len(document.title)}"]
    parts += [text for block in document.blocks if (text := "\n".join(_lines(block)))]
    return "\n\n".join(parts)


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, level):
            yield f"{text}\n{'-' * len(text)}" if level == 1 else f"{text}:"
        case Paragraph(text):
            yield fill(text, _WIDTH)
        case Findings(items):
            yield from (fill(f"* {item}", _WIDTH, subsequent_indent="  ") for item in items)
        case Facts(items):
            yield from (f"{name}: {value}" for name, value in items.items())
        case Table(detail=False):
            yield fill(block.caption, _WIDTH)
            columns = []
            for heading, (cells, numeric) in block.cells().items():
                width = max(map(len, [heading, *cells]))
                columns.append(
                    [c.rjust(width) if numeric else c.ljust(width) for c in [heading, *cells]]
                )
            yield from ("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))
