"""The installed command, from its start to its end. The median of 9 runs."""

from statistics import median

from measuring import run_exine, time_row


def rows(bench):
    for arguments in (["--help"], ["status", "--data-dir", bench.scratch]):
        seconds = median(run_exine(*arguments).seconds for _ in range(9))
        yield time_row(f"`exine {arguments[0]}`", seconds)
