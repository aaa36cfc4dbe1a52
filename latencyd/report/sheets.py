"""A table of text, for the terminal, Markdown or the page."""

import re
from dataclasses import dataclass, field

from latencyd.report.text import printable

_STYLES = {
    **dict.fromkeys(("better", "pass"), "green"),
    **dict.fromkeys(("worse", "fail"), "bold red"),
    "undecided": "yellow",
}


def amount(value: float | None, signed: bool = False) -> str:
    """With as many decimals as its size calls for."""
    if value is None:
        return "-"
    digits = 0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3
    return f"{value:{'+' * signed}.{digits}f}"


def markdown_text(text: str) -> str:
    """Text that stays text: no markup, link, mention or emoji code comes of it."""
    # An underscore inside a word is no markup, and metric names are easier to read without escapes.
    special = r"[\\`*~|\[\]<>&!#$]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=\S)"
    return re.sub(special, r"\\\g<0>", printable(text)).replace("@", "@\u200b")


@dataclass(frozen=True)
class Sheet:
    """The first `left` columns hold words, and the rest figures."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    left: int = 1

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |"

        rule = ["---" if index < self.left else "---:" for index in range(len(self.columns))]
        lines = [f"### {markdown_text(self.title)}", "", line(self.columns), f"|{'|'.join(rule)}|"]
        lines += [*map(line, self.rows), "", *(f"- {markdown_text(note)}" for note in self.notes)]
        return "\n".join(lines).rstrip() + "\n"

    def show(self, markdown: bool = False) -> None:
        if markdown:
            print(self.markdown())
            return
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        console = Console(highlight=False, markup=False, emoji=False)
        table = Table(box=None, pad_edge=False, header_style="bold")
        for index, column in enumerate(self.columns):
            table.add_column(printable(column), justify="left" if index < self.left else "right")
        for row in self.rows:
            table.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
        console.print(Text(f"\n{printable(self.title)}", "bold"), soft_wrap=True)
        # On a narrow terminal, lines run over rather than have a figure cut short.
        needed = console.measure(table, options=console.options.update_width(10_000)).maximum
        console.size = max(console.width, needed), console.height
        console.print(table)
        for note in self.notes:
            console.print(printable(note), soft_wrap=True)
