"""What the tests of clusters share."""

SOON = 15  # seconds: well below the default timeouts, and well above those that the tests set


def fill(job, count, first=0):
    ids = range(first, first + count)
    return [job.parquet(f"part={n % 12}/{n}.parquet", {"id": [n]}) for n in ids]


def shares(run, counter):
    return [counters.get(counter, 0) for counters in run.summary["process_counters"]]
