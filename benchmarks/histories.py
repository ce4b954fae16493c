"""Plays many random histories of calls against the model in `tests/live/model`.

    python -m benchmarks.histories [--count 10000] [--steps 30] [--first 0] [--postgres]

It prints each seed that fails, with its experiment and the failure.
"""

import argparse
import gc
import tempfile
import traceback
from contextlib import ExitStack

from tests.live.model.history import History
from tests.support.in_process import InProcess
from tests.support.postgres import Postgres, new_database

PER_DATABASE = 100


def fails(live, seed, steps):
    history = History(live, seed)
    try:
        history.play(steps)
        history.finish()
    except Exception:
        print(f"seed {seed}: {history.setup}\n{traceback.format_exc(-2)}", flush=True)
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--postgres", action="store_true")
    options, failed = parser.parse_args(), 0
    gc.freeze()  # or the collector would keep scanning all that has been imported
    seeds = range(options.first, options.first + options.count)
    with ExitStack() as outer:
        server = outer.enter_context(Postgres()) if options.postgres else None
        for start in range(0, len(seeds), PER_DATABASE):
            with ExitStack() as stack:
                url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/armful.db"
                url = stack.enter_context(new_database(server.url)) if server else url
                live = stack.enter_context(InProcess(url))
                own = seeds[start : start + PER_DATABASE]
                failed += sum(fails(live, seed, options.steps) for seed in own)
    print(f"{len(seeds):,} histories of {options.steps} steps, {failed} failed")
    raise SystemExit(failed > 0)


if __name__ == "__main__":
    main()
