"""`exine model`: the commands that a station needs. None of them imports torch."""

import shlex
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from exine.cli import model_training
from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir, DeviceChoice, ModelDir, UmPerPx
from exine.cli.printing import print_record, print_records
from exine.cli.store_options import References, slide_and_taxon
from exine.core.errors import InputError

app = typer.Typer(help="Teach, train, measure and install models.", no_args_is_help=True)


@app.command()
def teach(
    out: Annotated[Path, typer.Option(help="The folder of the new model.")],
    sources: Annotated[
        list[Path] | None,
        typer.Argument(help="Folders or zip files of labelled crops, or tables that list crops."),
    ] = None,
    um_per_px: Annotated[
        float | None, typer.Option(help="The scale of the crops for which no table gives one.")
    ] = None,
    path_column: Annotated[str, typer.Option(help="A table's column of paths.")] = "path",
    label_column: Annotated[str, typer.Option(help="A table's column of labels.")] = "label",
    scale_column: Annotated[
        str | None, typer.Option(help="A table's column of scales, if not um_per_px.")
    ] = None,
    pictures: Annotated[
        Path | None, typer.Option(help="Where a table's paths begin, if not at its own folder.")
    ] = None,
    reference: References = None,
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="Learn from the grains that people labelled.")
    ] = False,
    model: ModelDir = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    device: DeviceChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Learn your own taxa and debris, on top of what a model knows."""
    from exine.export.crop_sources import open_crops
    from exine.export.crop_table import TableLayout
    from exine.runtime.pollen import teaching
    from exine.runtime.pollen.model import PollenModel
    from exine.runtime.web.teaching.verdict_card import in_words, is_refused

    if not (sources or reference or reviewed):
        raise InputError("Give a folder of crops, --reference SLIDE=TAXON or --reviewed.")
    labelled = []
    layout = TableLayout(path_column, label_column, scale_column, pictures)
    with ExitStack() as closing:
        for source in sources or ():
            labelled += closing.enter_context(open_crops(source, um_per_px, layout))
        base, verdict = PollenModel(model, device=device), None
        if reference or reviewed:
            from exine.export.station_teaching import teach_and_judge
            from exine.runtime.store.database import Store

            store = closing.enter_context(Store(data_dir, create=False))
            references = [slide_and_taxon(pair) for pair in reference or ()]
            reports, verdict = teach_and_judge(
                store, base, labelled, out, references=references, reviewed=reviewed
            )
        else:
            reports = teaching.teach(base, labelled, out)
    print_records([report._asdict() for report in reports], as_json)
    if not as_json:
        print("\n`right` counts the crops that get their own label when they are left out.")
    if verdict:
        print(f"\n{in_words(verdict)}\n", file=sys.stderr if as_json else sys.stdout)
    if not (as_json or (verdict and is_refused(verdict))):
        print(f"To scan with this model, run: exine model use {shlex.quote(str(out))}")


@app.command()
def name(
    crops: Annotated[list[Path], typer.Argument(help="Pictures of one object each, or folders.")],
    um_per_px: UmPerPx,
    model: ModelDir = None,
    device: DeviceChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Name the object at the centre of each crop."""
    from exine.runtime.pollen.labelled_crops import crops_in, read_crop
    from exine.runtime.pollen.model import PollenModel

    loaded = PollenModel(model, device=device)
    records = []
    for path in crops_in(crops):
        verdict = loaded.name(read_crop(path, um_per_px), um_per_px)
        source = str(path) if as_json else typer.format_filename(path)
        records.append({"source": source, "taxon": verdict.label, "score": round(verdict.score, 3)})
    print_records(records, as_json)


@app.command("eval")
def evaluate(
    folder: Annotated[Path, typer.Argument(help="Pictures with COCO, YOLO or Pascal VOC boxes.")],
    um_per_px: UmPerPx,
    model: ModelDir = None,
    draw: Annotated[
        Path | None, typer.Option(help="Draw here: found in green, false in red, missed in blue.")
    ] = None,
    device: DeviceChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a model against annotated pictures."""
    from exine.cli.model_scores import print_evaluation
    from exine.export import evaluation
    from exine.export.datasets import read_fields
    from exine.runtime.pollen.model import load_model

    fields = read_fields(folder, um_per_px)
    scores = evaluation.evaluate(load_model(model, device=device), fields, draw)
    if as_json:
        print_record(asdict(scores), as_json)
    else:
        print_evaluation(scores)


@app.command()
def use(
    model: Annotated[Path, typer.Argument(help="A model bundle, or `shipped`.")],
    despite_verdict: Annotated[
        bool, typer.Option("--despite-verdict", help="Install it against the verdict of `teach`.")
    ] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Install a model for the station's next scans."""
    from exine.runtime.pollen.model import bundle_folder, use_model
    from exine.runtime.web.teaching.verdict_card import use_unless_refused

    install = use_model if despite_verdict else use_unless_refused
    bundle = install(bundle_folder(model), data_dir)
    print_record({"installed": str(bundle.folder), "identity": bundle.identity}, as_json)


app.command()(model_training.train)
app.command()(model_training.export)


@app.command()
def build(
    model: ModelDir = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    again: Annotated[bool, typer.Option("--again", help="Replace the stored engines.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compile the model in use for this computer's GPU, and check it."""
    from exine.runtime.inference.tensorrt.building import build_engines
    from exine.runtime.pollen.model import SHIPPED, model_in_use

    print_records(build_engines(model or model_in_use(data_dir) or SHIPPED, again=again), as_json)
