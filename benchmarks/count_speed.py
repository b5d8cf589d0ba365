"""The shipped model counts stacks of 21 planes, which hold real grains with simulated defocus. The
cameras have 0.25 um/px and equally many grains to a mm2. Above about 10 megapixels the detector
works in tiles, whose overlap adds a fixed share. The crowded field has 5 megapixels at 0.5 um/px. A
command reads a stack from an uncompressed TIFF. The folder holds JPEGs of real dirt, 1280 x 1024.
They have few grains, so over half of its time goes to checking the scale, which `--insist` skips.
"""

from functools import partial

import tifffile
from PIL import Image

from exine import GrainCounter
from measuring import Cost, growth_row, interleaved_s, run_exine, time_row
from simulated_stacks import CAMERA, dirty_stack, stack_pairs


def costs(scratch, planes, build):
    """By way of reaching it."""
    counter, path = GrainCounter(build.um_per_px), scratch / "stack.tif"
    [seconds] = interleaved_s(partial(counter.count, planes), rounds=5)
    tifffile.imwrite(path, planes)
    by_command = run_exine("count", path, "--um-per-px", build.um_per_px, "--json")
    return {"in Python": Cost(seconds), "by command": by_command}


def folder_cost(plane, count, scratch):
    folder = scratch / f"{count} pictures"
    folder.mkdir()
    Image.fromarray(plane).save(folder / "0.jpg", quality=90)
    for number in range(1, count):
        (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
    return run_exine("count", folder, "--um-per-px", CAMERA.um_per_px, "--json")


def rows(bench):
    scratch = bench.scratch
    for name, large, smaller, small in stack_pairs(bench.data, partial(costs, scratch)):
        for way in large:
            yield growth_row(f"A stack of {name}, {way}", large[way], smaller, small[way])
    planes = dirty_stack(bench.data)
    few, many = (folder_cost(planes[10], count, scratch) for count in (200, 2000))
    yield growth_row("A folder of 2,000 pictures, by command", many, "200 pictures", few)
    Image.new("1", (10_000, 10_000)).save(scratch / "huge.png")
    refusal = run_exine("count", scratch / "huge.png", "--um-per-px", 0.25, exit_code=1)
    yield time_row("Refuse a picture of 100 megapixels, by command", refusal.seconds)
