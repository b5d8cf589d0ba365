"""Puts a taught model to use, on the stored grains too, and takes that back.

Each slide is one transaction that keeps its former names, so work that was cut short can be
taken up again, or taken back.
"""

import shutil

from exine.core.errors import InputError
from exine.runtime.pollen.model import PollenModel, use_model
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.journal import Signature
from exine.runtime.store.review import teachings
from exine.runtime.store.review.teachings import ModelLabel, Teaching
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.web.teaching import models
from exine.runtime.web.teaching.models import OnProgress
from exine.runtime.web.teaching.verdict import Verdict


def draft_of(history: list[Teaching], in_use: str | None) -> Teaching | None:
    """The newest teaching, if it awaits a decision and the model it would replace is in use."""
    newest = history[0] if history else None
    if newest and newest.stage == "taught" and newest.former_identity == in_use != newest.identity:
        return newest
    return None


def applied_of(history: list[Teaching]) -> Teaching | None:
    """The teaching that was applied last, which `take_back` would undo."""
    return next((each for each in history if each.stage == "applied"), None)


def verdict_of(teaching: Teaching) -> Verdict | None:
    """None for a teaching of exine 0.1.0, which only counted right answers."""
    stored = teaching.comparison.get("verdict")
    return Verdict.model_validate(stored) if stored else None


def is_advised_against(teaching: Teaching) -> bool:
    if verdict := verdict_of(teaching):
        return verdict.outcome != "better"
    old, new = (sum(teaching.comparison[side]["right"].values()) for side in ("old", "new"))
    return bool(new < old)


def slides_left(store: Store, teaching: Teaching | None, in_use: str | None) -> int | None:
    """How many slides an interrupted Apply has yet to name, or None if there is none to resume."""
    if not teaching or teaching.unfinished_since_s is None:
        return None
    if in_use not in (teaching.identity, teaching.former_identity):
        return None
    return len(teachings.scans_to_rename(store, teaching.identity, teaching.unfinished_since_s))


def resume(store: Store, by: Signature, on_progress: OnProgress) -> str:
    teaching = applied_of(teachings.list_teachings(store))
    if not teaching or teaching.unfinished_since_s is None:
        raise InputError("No Apply was interrupted, so there is nothing to resume.")
    return apply(store, teaching.id, teaching.unfinished_since_s, by, on_progress)


def apply(
    store: Store,
    teaching_id: int,
    since_s: float,
    by: Signature,
    on_progress: OnProgress,
    *,
    despite_verdict: bool = False,
) -> str:
    """Applies a teaching to new scans, and to the drums and samples that ended after `since_s`."""
    history, in_use = teachings.list_teachings(store), models.identity_in_use(store.data_dir)
    draft, applied = draft_of(history, in_use), applied_of(history)
    if draft and draft.id == teaching_id:
        if is_advised_against(draft) and not despite_verdict:
            raise InputError(
                "This draft is not recommended, and was not applied. "
                "To apply it all the same, tick the box that says so."
            )
        teaching = draft
    elif (
        applied
        and applied.id == teaching_id
        and in_use in (applied.identity, applied.former_identity)
    ):
        teaching = applied
    else:
        raise InputError("The model in use has changed since this was taught. Teach again.")
    model = models.open_model(store.data_dir, teaching.identity)
    teachings.mark_unfinished(store, teaching, since_s)
    if teaching is draft:
        teachings.advance(store, teaching, "applied", by)
    if in_use != teaching.identity:
        use_model(model.bundle.folder, store.data_dir)
    due, skipped = teachings.scans_to_rename(store, teaching.identity, since_s), 0
    for number, scan_id in enumerate(due, 1):
        activity = f"Naming the grains of slide {number} of {len(due)}"
        labels = _model_labels(store, model, scan_id, activity, on_progress)
        if labels is None:
            skipped += 1
        else:
            teachings.rename_scan(store, teaching, scan_id, model.taxa, labels, by)
    teachings.mark_unfinished(store, teaching, None)
    note = f" Left as they were, since some of their pictures are gone: {skipped}."
    return (
        f"The new model is in use. Slides named anew: {len(due) - skipped}.{note * bool(skipped)}"
    )


def take_back(store: Store, teaching_id: int, by: Signature, on_progress: OnProgress) -> str:
    teaching = applied_of(teachings.list_teachings(store))
    if teaching is None or teaching.id != teaching_id:
        raise InputError("Only the teaching that was applied last can be taken back.")
    teachings.mark_unfinished(store, teaching, None)
    # A model that somebody installed since is their decision, and stays.
    if models.identity_in_use(store.data_dir) == teaching.identity:
        use_model(models.folder_of(store.data_dir, teaching.former_identity), store.data_dir)
        if teaching.former_identity is None:
            shutil.rmtree(store.data_dir / "model")  # A copy would not follow an upgrade.
    renamed = teachings.renamed_scans(store, teaching)
    for done, scan_id in enumerate(renamed):
        on_progress("Giving the grains their former names", done, len(renamed))
        teachings.restore_scan(store, teaching, scan_id, by)
    teachings.advance(store, teaching, "taken back", by)
    return f"The teaching is taken back. Slides with their former names: {len(renamed)}."


def _model_labels(
    store: Store, model: PollenModel, scan_id: int, activity: str, on_progress: OnProgress
) -> list[ModelLabel] | None:
    """A scan's new labels, or None if a picture is gone: a part would undercount the new taxa."""
    grain_ids, labels = teachings.proposed_candidates(store, scan_id), []
    for done, grain_id in enumerate(grain_ids):
        on_progress(activity, done, len(grain_ids))
        try:
            crop = sharpest_crop(store, grain_id)
        except (InputError, StoreError):
            return None
        verdict = model.name(*crop)
        labels.append((grain_id, verdict.label, verdict.score))
    return labels
