"""Adds the records about GPUs themselves to the simulated recordings of tests/jobs.py."""

from tests.jobs import MS, Job, RankFile, pack, zigzag

IDLE, SETTING, POWER_CAP, WARM = 1, 2, 4, 32  # NVML's reasons


def rank_file(job, rank=0, timeline=False, gpu=None):
    """A rank's recording, on a GPU of its own unless one is named. It is yet to be finished."""
    file = RankFile(job, rank, range(job.steps), timeline)
    file.uuid = file.text(gpu or f"GPU-{rank}")
    file.add(14, 0, 0, file.text("Simulated GPU"), file.uuid)
    file.add_timeline() if timeline else file.add_samples(1)
    return file


def add_reading(file, end, megahertz=2000, reasons=0, busy=1, limit=700, simulated=1, processes=1):
    figures = [round(busy * 1e4), *[-1] * 4, 300_000, limit * 1000, 700_000, megahertz, 2000]
    figures += [*[-1] * 4, processes]
    known = pack(*(figure + 1 for figure in figures))
    file.add(40, file.uuid, simulated, end, 100 * MS, 0, reasons + 1, known)


def add_counters(file, uses, interval=100_000, start=0, end=None, problem=""):
    """`uses` gives the percent of SM, tensor, bandwidth and instructions that each kernel adds."""
    runs, entries = file.launches(), []
    for at in range(start, end or file.end, interval):
        sums = [0] * 4
        for name, first, last, _ in runs:
            share = max(min(last, at + interval) - max(first, at), 0) / interval
            if share:
                sums = [old + share * 10 * new for old, new in zip(sums, uses[name])]
        gap = 0 if entries else zigzag(file.unix + at)
        entries.append(pack(gap, interval, *map(round, sums)))
    file.add(42, file.uuid, 1, 4, b"".join(entries))
    file.add(43, 0, 0, file.text(problem))


def with_everything():
    """A short recording that has each of these records."""
    file = rank_file(Job(ranks=1, steps=4), timeline=True)
    for tenth in range(1, 4):
        add_reading(file, tenth * 100 * MS, 1000, WARM)
    file.add(41, 0, 0, 100 * MS, 10**9)
    add_counters(file, dict.fromkeys(file.sites, (90, 70, 20, 10)), 4 * MS, problem="a problem")
    return file.finish()
