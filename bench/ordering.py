"""Writing a job's results in the order of its file."""

import csv
import time

from rig import CREDITFLEET, UNLIMITED, fresh, judge, peak_megabytes, scaled


def export(rows: int) -> tuple[float, float]:
    """Returns the peak megabytes and the seconds of `results`. Four priorities make the tasks end far out of order."""
    with fresh() as rig:
        rig.nginx(200)
        rig.fleet(1, UNLIMITED)
        with (rig.folder / "in.csv").open("w") as file:
            file.write("Keyword,priority,Note\n")
            file.writelines(f"tea {n},{3 - n % 4},note {n}\n" for n in range(rows))
        rig.cli("submit", "in.csv", "--job", "big", "--endpoint", "google/search", "--map", "Keyword=q", "--keep")
        rig.finish()
        began, peak = time.monotonic(), 0.0
        process = rig.spawn(CREDITFLEET, "results", "big", "-o", "out.csv")
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process))
            time.sleep(0.01)
        seconds = time.monotonic() - began
        with (rig.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
            sheet = enumerate(csv.DictReader(file))
            in_place = sum((row["q"], row["Note"]) == (f"tea {n}", f"note {n}") for n, row in sheet)
        print(f"{rows:,} rows: written in {seconds:.1f} s, peak {peak:.0f} MB")
        judge("every row is in its place, with its kept cell", in_place == rows)
        return peak, seconds


def ordering() -> None:
    (few_megabytes, few_seconds), (megabytes, seconds) = export(scaled(100_000)), export(scaled(1_000_000))
    judge("ten times the rows take at most twice the memory", megabytes <= 2 * few_megabytes)
    judge("and at most twice the time for each", seconds <= 20 * few_seconds)
