#!/usr/bin/env python3
"""Time two clean builds beside those of an earlier release, and fail if a target is missed."""

from __future__ import annotations

import argparse
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import Figure, require

ROOT = Path(__file__).resolve().parents[2]
# These would change what is built, or have the example call a model.
IGNORED = ("CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "RUSTFLAGS", "RUSTC_WRAPPER", "MODEL_NAME", "OPENAI_BASE_URL")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, and {self.cpu_seconds:.0f} s of CPU"


def cpu_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: list[str], folder: Path) -> Cost:
    variables = {name: value for name, value in os.environ.items() if name not in IGNORED}
    start, cpu = time.perf_counter(), cpu_so_far()
    done = subprocess.run(
        command, check=False, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    require(done.returncode == 0, f"{command} failed:\n{done.stderr[-4000:]}")
    return Cost(time.perf_counter() - start, cpu_so_far() - cpu)


def check_out(commit: str, folder: Path) -> None:
    """With its crates downloaded, which is not timed."""
    folder.mkdir()
    run(["git", "archive", "--output", str(folder / "source.tar"), commit], ROOT)
    run(["tar", "-xf", "source.tar"], folder)
    run(["cargo", "fetch", "--locked"], folder)


def first_command(checkout: Path) -> Cost:
    [line, *_] = re.findall(r"^```sh\n(.+)", (checkout / "README.md").read_text(), re.MULTILINE)
    cost = run(shlex.split(line, comments=True), checkout)
    require((checkout / "out/requirements/report.md").is_file(), f"`{line}` wrote no report")
    shutil.rmtree(checkout / "target")
    return cost


def install(checkout: Path) -> Cost:
    return run(["cargo", "install", "--locked", "--path", "deep-cli", "--root", "installed"], checkout)


def main() -> int:
    parser = argparse.ArgumentParser(description=f"{__doc__} It builds the commit HEAD.")
    parser.add_argument("baseline", help="the earlier release's commit")
    parser.add_argument("programs", type=Path, help="the folder that gets the program `deepgraph`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        now, before = Path(scratch, "now"), Path(scratch, "before")
        check_out("HEAD", now)
        check_out(options.baseline, before)
        ours, theirs = first_command(now), first_command(before)
        basis, ratio = f"{ours}; before: {theirs}", ours.cpu_seconds / theirs.cpu_seconds
        verdicts = [Figure("the README's first command: CPU / the baseline's", ratio, basis, most=0.5).judge()]
        ours, theirs = install(now), install(before)
        basis, ratio = f"{ours}; before: {theirs}", ours.seconds / theirs.seconds
        verdicts.append(Figure("cargo install: time / the baseline's", ratio, basis, most=0.5).judge())
        shutil.copy(now / "installed/bin/deepgraph", options.programs)
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
