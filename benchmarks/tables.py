"""Formats and prints Markdown tables."""


def format_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def format_header(title: str, *columns: str) -> str:
    return f"\n{title}\n\n{format_row(*columns)}\n|{'---|' * len(columns)}"


def print_row(*cells: object) -> None:
    print(format_row(*cells), flush=True)


def print_header(title: str, *columns: str) -> None:
    print(format_header(title, *columns), flush=True)
