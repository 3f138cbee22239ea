"""The benchmark's tables: printed, saved as JSON, and written into marked regions of a page. Needs no ComfyUI."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from tools.project import ToolError
from tools.store import write_atomically

from ..tables import format_header, format_row


@dataclass(frozen=True)
class Table:
    name: str  # Identifies the table's region in the page.
    title: str
    columns: list[str]
    rows: list[list[str]]

    def format_markdown(self) -> str:
        return "\n".join([format_header(self.title, *self.columns), *(format_row(*row) for row in self.rows)])


@dataclass(frozen=True)
class SuiteResults:
    suite: str
    environment: str
    tables: list[Table]

    def save(self, path: Path) -> None:
        write_atomically(path, lambda target: target.write_text(json.dumps(asdict(self), indent=1), "utf-8"))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            return cls(fields["suite"], fields["environment"], [Table(**table) for table in fields["tables"]])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ToolError(f"Can't read the results in {path}: {error}") from None


def _replace_region(text: str, name: str, content: str) -> str:
    start_marker = f"<!-- begin {name} -->"
    end_marker = f"<!-- end {name} -->"
    match = re.search(f"{re.escape(start_marker)}(.*?){re.escape(end_marker)}", text, re.DOTALL)
    if not match:
        raise ToolError(f"The page has no region from {start_marker} to {end_marker}.")
    return f"{text[: match.start(1)]}\n{content}\n\n{text[match.end(1) :]}"


def update_page(page_path: Path, all_results: list[SuiteResults]) -> None:
    """Replace each table's region and each suite's `<suite>-environment` region. The rest of the page is unchanged."""
    try:
        text = page_path.read_text("utf-8")
    except OSError as error:
        raise ToolError(f"Can't read the page {page_path}: {error.strerror}.") from None
    for results in all_results:
        text = _replace_region(text, f"{results.suite}-environment", f"\nMeasured on {results.environment}.")
        for table in results.tables:
            text = _replace_region(text, table.name, table.format_markdown())
    write_atomically(page_path, lambda target: target.write_text(text, "utf-8", newline="\n"))
