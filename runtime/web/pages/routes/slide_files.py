"""A slide's file: choosing or uploading it, placing its deposit, and following its reading."""

import os
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from starlette.concurrency import run_in_threadpool

from exine.core.errors import InputError
from exine.runtime.scan_files.placement import GivenPlacement, Placement, hour_lines
from exine.runtime.scan_files.stored import place_deposit, stored_file_scan
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide, get_slide
from exine.runtime.web.kit.guards import body_chunks
from exine.runtime.web.pages.context import AppContext, Context, OpenStore
from exine.runtime.web.pages.file_scans.folder import MAX_UPLOAD_BYTES
from exine.runtime.web.pages.file_scans.orders import DepositLayout, Order
from exine.runtime.web.pages.forms import PostedForm
from exine.runtime.web.pages.responses import jpeg, redirect, url

UPLOAD_PATH = "/slide/file/upload"

router = APIRouter()


def file_panel(context: AppContext, store: Store, slide: Slide) -> dict[str, Any]:
    """The values of slide_file.html."""
    order = context.files.orders.of(slide.id)
    stored = stored_file_scan(store, slide)
    layout = order.layout if order and not order.is_due else None
    if not order and stored and stored.row.finished and stored.conditions.is_movable:
        size_px, um_per_px = stored.conditions.size_px, stored.conditions.optics.um_per_px
        layout = DepositLayout(size_px=size_px, um_per_px=um_per_px, placement=stored.placement)
    upright = hour_lines(Placement((0, 0)), slide, layout.um_per_px) if layout else []
    return {
        "order": order,
        "stored": stored,
        "layout": layout,
        "hours": [(line.hour, float(line.ends_px[0, 0])) for line in upright],
        "folder": context.files.folder.path,
        "names": context.files.folder.names(),
        "max_upload_bytes": MAX_UPLOAD_BYTES,
    }


@router.post(UPLOAD_PATH)
async def upload(request: Request, context: Context, file: str) -> Response:
    """The body is the file itself, which goes to the disk as it comes."""
    size_bytes = int(request.headers.get("content-length", MAX_UPLOAD_BYTES))
    with context.files.folder.receiving(file, size_bytes) as draft:
        async for chunk in body_chunks(request, MAX_UPLOAD_BYTES):
            await run_in_threadpool(draft.write, chunk)
        draft.flush()
        await run_in_threadpool(os.fsync, draft.fileno())
    return JSONResponse({"file": file})


@router.post("/slide/file")
def choose(
    request: Request, context: Context, store: OpenStore, name: str, form: PostedForm
) -> Response:
    slide = get_slide(store, name)
    if not form.text("file"):
        raise InputError("Choose a file from the list, or upload one.")
    order = Order(
        slide_id=slide.id,
        file=form.fields["file"],
        um_per_px=form.optional_number("um_per_px"),
        insist=form.is_ticked("odd") or form.is_ticked("insist"),
        step_mm=form.optional_number("step_mm"),
        again=form.is_ticked("again"),
    )
    context.files.choose(slide, order)
    return redirect(request, url("/slide", name=slide.name))


@router.get("/slide/file/status")
def status(context: Context, store: OpenStore, name: str) -> Response:
    slide_id = get_slide(store, name).id
    order, job = context.files.orders.of(slide_id), context.files.worker.status
    answer: dict[str, Any] = {"is_busy": bool(order and order.is_due), "done": 0, "total": 0}
    if context.files.is_working_on(slide_id):
        fields = f": {job.done} of {job.total} fields" if job.total else ""
        answer |= {"text": job.text + fields, "done": job.done, "total": job.total}
    elif order:
        reason = "for another slide" if job.is_busy else "until it has stopped changing"
        answer["text"] = context.files.fault or f"{order.file} waits {reason}"
    return JSONResponse(answer)


@router.get("/slide/file/overview")
def overview(context: Context, store: OpenStore, name: str) -> Response:
    slide = get_slide(store, name)
    path = context.files.orders.overview_file(slide.id)
    if not path.exists() and (stored := stored_file_scan(store, slide)):
        path = stored.overview_file
    return jpeg(path.read_bytes() if path.exists() else None, is_immutable=False)


@router.post("/slide/file/place")
def place(
    request: Request, context: Context, store: OpenStore, name: str, form: PostedForm
) -> Response:
    slide, back = get_slide(store, name), url("/slide", name=name)
    corner_px = form.number("corner_x"), form.number("corner_y")
    placement = Placement(corner_px, form.number("turn"), form.text("direction") == "reversed")
    order = context.files.orders.of(slide.id)
    # The page may be older than the order, and its edges those of another file.
    if form.text("version") != (order.version if order else "") or (order and order.is_due):
        raise InputError("The slide's file has changed meanwhile. Load the page again.")
    if order and order.layout:
        context.files.place(order, placement)
        return redirect(request, back)
    _, share = place_deposit(store, slide, GivenPlacement(**vars(placement)), by=form.by)
    message = (
        f"The edges are confirmed, and every figure follows. {share:.0%} of the deposit is read."
    )
    return redirect(request, back, message)


@router.post("/slide/file/command")
def command(
    request: Request, context: Context, store: OpenStore, name: str, form: PostedForm
) -> Response:
    slide_id, action = get_slide(store, name).id, form.text("action")
    if action == "resume":
        context.files.resume(slide_id)
    elif action in ("stop", "forget"):
        context.files.stop(slide_id)
    if action == "forget":
        context.files.orders.remove(slide_id)
    return redirect(request, url("/slide", name=name))
