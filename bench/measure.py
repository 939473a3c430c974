"""Runs the named benchmarks, or all:  measure.py [NAME...]"""

import sys

from pacing import hidden, idle, workers
from scale import jobs, million, replies
from versus import versus

BENCHMARKS = {run.__name__: run for run in (versus, workers, idle, million, jobs, replies, hidden)}

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"no benchmark is called {unknown[0]}; there are {', '.join(BENCHMARKS)}")
    for name in names:
        print(f"== {name}", flush=True)
        BENCHMARKS[name]()
