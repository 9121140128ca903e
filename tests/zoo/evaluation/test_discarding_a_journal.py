"""Removing a journal, which every process of a cluster does at the same time."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

from tests.support import touch
from zoo.evaluation.journal import discard_journal

PROCESSES = 8


def test_all_may_discard_one_journal_at_once():
    start = Barrier(PROCESSES)

    def discard(run):
        start.wait()
        discard_journal(run)

    with ThreadPoolExecutor(PROCESSES) as pool:
        for _ in range(1000):
            touch("run/journal/job.json", "run/journal/000001-0-1.records")
            list(pool.map(discard, [Path("run")] * PROCESSES))
            assert not Path("run/journal").exists()
