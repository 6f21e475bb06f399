"""What one rerun of the luck test costs to send and to do, and what more workers make of it.

Run `python benchmarks/workers.py` on an idle machine, with `--scheduler ADDRESS` to add a cluster.
"""

import argparse
import time
from functools import partial

from backtests.core.settings import checked
from backtests.evidence.luck import _rerun
from backtests.running.measuring import measure
from backtests.workers import Workers
from backtests.workers.job import Job
from backtests.workers.parcel import pack

MODELS = ("bias_tree", "filter_tree", "bp_net", "fuzzy_ts", "mmdr")
TIMED_ALONE = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler")
    parser.add_argument("--reruns", type=int, default=199, help="0 measures only the sizes")
    arguments = parser.parse_args()
    workers, reruns = Workers(scheduler=arguments.scheduler), range(arguments.reruns)
    print(f"MSFT; {len(reruns)} reruns on {workers.count} workers")
    print("model        sent kB  returned B  rerun CPU s  wall s  speed-up")
    for name in MODELS:
        measured = measure(name, "MSFT", checked({"offline": True}))
        job = Job(partial(_rerun, measured.rerun, measured.result.market, 0), range(199))
        returned, started = len(job.answer(0) or b""), time.process_time()
        for number in range(TIMED_ALONE):
            job.task(number)
        each = (time.process_time() - started) / TIMED_ALONE
        row = f"{name:<12}{len(pack(job)) / 1000:8.0f}{returned:12}{each:13.3f}"
        if reruns:
            started = time.perf_counter()
            list(workers.map(job.task, reruns))
            wall = time.perf_counter() - started
            row += f"{wall:8.1f}{each * len(reruns) / wall:10.2f}"
        print(row)


if __name__ == "__main__":
    main()
