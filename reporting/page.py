"""One HTML file that needs nothing else. Every piece of text is escaped here, and nowhere before."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from reverie.reporting.charts import Picture

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 70rem; margin: auto; padding: 1rem }
h1, h2, p, figcaption { overflow-wrap: anywhere }
h2 { border-top: 1px solid #ccc; padding-top: 1.2rem; margin-top: 2rem }
section { display: grid; gap: 1.5rem 2rem; grid-template-columns: repeat(auto-fill, minmax(min(100%, 24rem), 1fr)) }
figure, p { margin: 0; min-width: 0 }
.wide { grid-column: 1 / -1 }
figcaption { color: #444; margin-bottom: 0.4rem }
img { width: 100% }
img[src^="data:image/png"] { image-rendering: pixelated }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 0.25rem 1.2rem 0.25rem 0; border-bottom: 1px solid #e4e4e4; vertical-align: top }
td:first-child { min-width: 7rem }
td:last-child:nth-child(n + 3) { min-width: 16rem }
"""


class Table(NamedTuple):
    caption: str
    rows: Sequence[dict[str, Any]]


Block = Picture | Table | str


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f'<p class="wide">{escape(block)}</p>'
    caption = escape(block.caption)
    if isinstance(block, Picture):
        body = f'<img src="{block.source}" alt="{caption}">'
    else:
        head = "".join(f"<th>{escape(name)}</th>" for name in block.rows[0])
        rows = ("".join(f"<td>{escape(str(value))}</td>" for value in row.values()) for row in block.rows)
        body = f'<div class="scroll"><table><tr>{head}</tr>{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'
    width = ' class="wide"' if isinstance(block, Table) or block.is_wide else ""
    return f"<figure{width}><figcaption>{caption}</figcaption>{body}</figure>"


def page(title: str, sections: Sequence[tuple[str, Sequence[Block]]]) -> str:
    body = "\n".join(
        f"<h2>{escape(heading)}</h2><section>{''.join(map(_html, blocks))}</section>" for heading, blocks in sections
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}"><link rel="icon" href="data:,">
<title>{escape(title)}</title><style>{STYLE}</style></head>
<body><h1>{escape(title)}</h1>
{body}
</body></html>
"""
