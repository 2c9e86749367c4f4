"""Short text and HTML summaries of large objects, for a REPL or a notebook."""

from collections.abc import Mapping
from html import escape


def format_text_summary(title: str, facts: Mapping[str, str]) -> str:
    """Return a `repr` with one line for each of `facts` that is not empty."""
    lines = (f"\n  {term}: {text}" for term, text in facts.items() if text)
    return f"<{title}{''.join(lines)}>"


def format_html_summary(title: str, facts: Mapping[str, str]) -> str:
    """Return a heading, and a table of the `facts` that are not empty. All text is escaped."""
    rows = (
        f'<tr><th>{escape(term)}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for term, text in facts.items()
        if text
    )
    # The classes stop MathJax from reading the text between two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>'
        f"<table>{''.join(rows)}</table></div>"
    )
