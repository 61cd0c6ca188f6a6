"""The benchmark's lakes, made on first use and kept under target/bench/lakes."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
ROOT = BENCHES.parent
CACHE = ROOT / "target" / "bench"


@dataclass(frozen=True)
class Lake:
    name: str
    files: int
    options: tuple[str, ...] = ()
    links_to: "Lake | None" = None
    generator: str = "make_lake.py"

    def path(self) -> Path:
        """Where the lake is, after making it if need be."""
        path = CACHE / "lakes" / self.name
        if path.exists():
            return path
        options = ["--files", str(self.files), *self.options]
        if self.links_to:
            options += [
                "--distinct",
                str(self.links_to.files),
                "--reuse",
                str(self.links_to.path()),
            ]
        print(f"making the lake {self.name}", file=sys.stderr)
        partial = path.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        command = [sys.executable, str(BENCHES / self.generator), str(partial), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return partial.rename(path)

    def warm(self) -> None:
        """Bring every byte into the page cache."""
        for file in self.path().rglob("*.parquet"):
            file.read_bytes()


SMALL = Lake("20k", 20_000)
SMALL_DRIFT = Lake("20k-drift", 20_000, ("--drift",))
SAMPLE = Lake("2k", 2_000)
MEDIUM = Lake("100k", 100_000, links_to=SMALL)
MILLION = Lake("1m", 1_000_000, links_to=SMALL)
MILLION_DRIFT = Lake("1m-drift", 1_000_000, links_to=SMALL_DRIFT)
ARRIVALS = Lake("1k-new", 1_000, ("--first", "1000000"))
WIDE = Lake("wide", 200, generator="make_wide_lake.py")
