"""Gives each run a numbered directory, and keeps copies of the latest run's results in the output directory."""

import filecmp
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..project import ToolError
from ..store import compute_digest

TABLE_NAME = "table.md"
SHEET_NAME = "sheet.png"
RUN_NAME_PATTERN = re.compile(r"run-([1-9]\d*)")
LATEST_RUN = 0


@dataclass(frozen=True)
class Run:
    output_directory: Path
    number: int

    @property
    def directory(self) -> Path:
        return self.output_directory / f"run-{self.number}"

    def remove_stale_copies(self) -> None:
        """Leave no earlier result where this run's is expected. A file that is not a mere copy is renamed."""
        for path in (self.output_directory / TABLE_NAME, self.output_directory / SHEET_NAME):
            if not path.exists():
                continue
            originals = self.output_directory.glob(f"run-*/{path.name}")
            if any(filecmp.cmp(path, original, shallow=False) for original in originals):
                path.unlink()
            else:
                path.replace(path.with_stem(f"{path.stem}-earlier-{compute_digest(path)}"))

    def copy_results(self) -> None:
        for name in (TABLE_NAME, SHEET_NAME):
            shutil.copyfile(self.directory / name, self.output_directory / name)


def _list_run_numbers(output_directory: Path) -> list[int]:
    matches = (RUN_NAME_PATTERN.fullmatch(path.name) for path in output_directory.glob("run-*"))
    return [int(match[1]) for match in matches if match]


def create_run(output_directory: Path) -> Run:
    run = Run(output_directory, max(_list_run_numbers(output_directory), default=0) + 1)
    run.directory.mkdir(parents=True)
    return run


def find_run(output_directory: Path, number: int) -> Run:
    """Return the existing run `number`, which may be `LATEST_RUN`."""
    numbers = sorted(_list_run_numbers(output_directory))
    if not numbers:
        raise ToolError(f"--resume: {output_directory} has no run. Give the same --output as before.")
    if number not in (LATEST_RUN, *numbers):
        raise ToolError(f"--resume is {number}, but {output_directory} has runs {', '.join(map(str, numbers))}.")
    return Run(output_directory, numbers[-1] if number == LATEST_RUN else number)
