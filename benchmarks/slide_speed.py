"""The virtual microscope, with its default settings, reads 10 % of a drawn slide in real time,
through the GRBL driver. The time runs from the end of homing, and includes the way to the slide and
every focus search. The least time for a field is 21 frames at 60 a second, a move of 0.24 mm, and
settling.
"""

from measuring import limit_row
from virtual_runs import LEAST, config_of, field_times_s, least_field_s


def rows(bench, fields=None):
    config = config_of(fast_forward=False, share=0.1)
    times_s = field_times_s(config, fields)
    work = f"A whole slide, {len(times_s):,} fields"
    yield limit_row(work, times_s[-1], LEAST, len(times_s) * least_field_s(config))
