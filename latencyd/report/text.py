"""Keeps users' text from acting on the terminal."""


def printable(text: str, lines: bool = False) -> str:
    """The text with control characters spelled out. `lines` lets line breaks through."""
    return "".join(
        char if char.isprintable() or (lines and char == "\n") else repr(char)[1:-1]
        for char in text
    )
