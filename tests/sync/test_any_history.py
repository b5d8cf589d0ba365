"""Whatever is done at a station, a sync leaves the server with the station's own figures."""

import random
from contextlib import suppress
from datetime import date, timedelta

import pytest

from exine.core.errors import InputError
from exine.core.geometry import Rect
from exine.runtime.counts.statuses import Meter
from exine.runtime.exchange.importing import import_table
from exine.runtime.network.sync.state import sync_state
from exine.runtime.reports.counts import count_intervals
from exine.runtime.reports.curves import load_curves
from exine.runtime.store import sites
from exine.runtime.store.audit import audits
from exine.runtime.store.counts import manual
from exine.runtime.store.drums import drum_log, drums, mounting, samples
from exine.runtime.store.drums.slides import list_slides
from exine.runtime.store.review import decisions, undo
from exine.runtime.store.scans.scans import latest_scan
from support.network import grain_ids, sync
from support.site_store import BY, at, bands, scan, sweeps

SITES = ("roof", "field")
ZONES = ("Europe/Madrid", "Pacific/Kiritimati", "America/St_Johns", "Pacific/Pago_Pago")
FIRST, LAST = date(2026, 3, 21), date(2026, 4, 9)  # Europe's clocks change in between.


class Operator:
    def __init__(self, store, seed):
        self.store, self.random = store, random.Random(seed)
        self.pick = self.random.choice

    def span(self, longest_h):
        start = at("2026-03-25T00:00+00:00") + timedelta(minutes=self.random.randrange(9 * 1440))
        return start, start + timedelta(minutes=self.random.randrange(30, longest_h * 60))

    def drum(self):
        return self.pick(drums.list_drums(self.store))

    def slide(self):
        return self.pick(list_slides(self.store))

    def do_add_drum(self):
        name, mark_mm = f"d{self.random.random()}", self.pick([0, 3.3, -2])
        site, span = self.pick(SITES), self.span(60)
        drums.add_drum(self.store, site, *span, name=name, start_mark_mm=mark_mm)
        for slide in mounting.cut_drum(self.store, name)[: self.pick([0, 2, 3, 3])]:
            self.do_scan(slide)

    def do_scan(self, slide=None):
        slide, labels = slide or self.slide(), ["Betula", "Alnus", "unidentified", "not-pollen"]
        pattern = "sweeps" if slide.piece is None else self.pick(["sweeps", "sweeps", "bands"])
        fields = bands() if pattern == "bands" else sweeps(1, 1.8, 12)
        fields = [Rect(0, 0, 10, 2)] if slide.piece is None else fields
        places = [self.pick(fields) for _ in range(self.pick([0, 2, 9, 30]))]
        grains = [(self.random.uniform(it.x0_mm, it.x1_mm), self.pick(labels)) for it in places]
        options = {
            "taxa": labels[: self.pick([0, 1, 2])],
            "unreadable": self.pick([(), (), (1,)]),
            "stop_after": self.pick([None, None, None, 2]),
        }
        scan(self.store, slide, grains, fields, pattern=pattern, **options)

    def do_label(self):
        scanned = [it for it in list_slides(self.store) if latest_scan(self.store, it.id)]
        ids = grain_ids(self.store, self.pick(scanned))[: self.pick([1, 99])]
        decisions.label_grains(self.store, ids, self.pick(["Olea", "Betula", "debris", None]))

    def do_audit(self):
        audit = audits.draw_audit(self.store, self.drum().name, size=20, seed=0)
        for grain_id in audit.unanswered:
            decisions.label_grains(self.store, [grain_id], self.pick(["Olea", "Betula", "debris"]))

    def do_undo(self):
        undo.undo_labels(self.store)

    def do_count_by_eye(self):
        slide = self.slide()
        if manual.get_manual_count(self.store, slide.name):
            return manual.retract_manual_count(self.store, slide.name, by=BY)
        size = len(manual.stretch_edges_mm(slide, self.pick([1, 2, 24]))) - 1
        return manual.add_manual_count(self.store, slide.name, {"Acer": [4] * size}, area_mm2=9)

    def do_import(self):
        start, step = self.span(1)[0], timedelta(hours=self.pick([1, 3, 24]))
        rows = [
            f"{start + n * step},{start + (n + 1) * step},{n}" for n in range(self.pick([3, 9]))
        ]
        table = "\n".join([f"from,to,{self.pick(['total', 'Betula', 'Ulmus'])}", *rows])
        import_table(self.store, table.encode(), self.pick(SITES), overwrite=True)

    def do_correct_times(self):
        start, stop = self.span(60)
        drums.correct_drum(self.store, self.drum().name, start=start, stop=stop, by=BY)

    def do_move_drum(self):
        change = self.pick([{"site": self.pick(SITES)}, {"start_mark_mm": 9.5}])
        drums.correct_drum(self.store, self.drum().name, by=BY, **change)

    def do_remove_drum(self):
        drum = self.drum()
        for slide in list_slides(self.store, drum=drum.name):
            mounting.remove_slide(self.store, slide.name, by=BY)
        drums.remove_drum(self.store, drum.name, by=BY)

    def do_correct_slide(self):
        change = self.pick([{"is_reversed": True}, {"drum": self.drum().name, "piece": 0}])
        mounting.correct_slide(self.store, self.slide().name, by=BY, **change)

    def do_flow(self):
        name = self.drum().name
        if flows := drum_log.get_drum_log(self.store, name).flows:
            drum_log.retract_flow(self.store, name, flows[0].id, by=BY)
        else:
            drum_log.add_flow(self.store, name, 10.5, meter=self.pick([*Meter]))

    def do_incident(self):
        drum = self.drum()
        if noted := drum_log.get_drum_log(self.store, drum.name).incidents:
            return drum_log.retract_incident(self.store, drum.name, noted[0].id, by=BY)
        start = drum.site.clock.local(drum.stop_s - 1200)
        span = start, start + timedelta(hours=40)
        return drum_log.add_incident(
            self.store, drum.name, *span, pump_off=self.pick([True, False])
        )

    def do_decide_hours(self):
        decide = self.pick([decisions.withdraw_hours, decisions.restore_hours])
        decide(self.store, self.pick(SITES), *self.span(30), by=BY)

    def do_sample(self):
        sizes = {"air_m3": 2, "width_mm": 10, "height_mm": 8}
        self.do_scan(samples.add_sample(self.store, self.pick(SITES), *self.span(3), **sizes))

    def do_correct_sample(self):
        (start, end), timed = self.span(20), [it for it in list_slides(self.store) if it.air_m3]
        samples.correct_sample(self.store, self.pick(timed).name, start=start, end=end, by=BY)

    def do_change_clock(self):
        change = self.pick([{"timezone": self.pick(ZONES)}, {"day_start_hour": self.pick([0, 6])}])
        sites.correct_site(self.store, self.pick(SITES), by=BY, **change)

    def work(self, count):
        actions = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        for action in self.random.choices(actions, k=count):
            with suppress(InputError, IndexError):  # Refused, or nothing to choose from.
                action()


def check_history(hub, site_store, seed, rounds):
    sites.add_site(site_store, "field", "Europe/Madrid")
    hub.connect(site_store)
    operator = Operator(site_store, seed)
    for _ in range(4):
        with suppress(InputError):
            operator.do_add_drum()
    for number in range(rounds):
        operator.work(3)
        sync(site_store)
        assert sync_state(site_store).queued_days == 0, sync_state(site_store)
        for site in SITES:
            hub.assert_equals(site_store, site, FIRST, LAST, steps=["day"])
            hub.assert_equals(site_store, site, steps=[("1h", "2h", "3h")[number % 3]])
            period = {"first_day": FIRST, "last_day": LAST, "taxa": ["total", "Betula"]}
            cached = load_curves(site_store, site, **period)
            rows = count_intervals(site_store, site, **period)
            for row in range(2):
                assert cached.numbers(row) == [it.grains_per_m3 for it in rows[row::2]]
    hub.assert_equals(site_store, "roof", FIRST, LAST, taxa=["olea", "Pinus"])


@pytest.mark.parametrize("seed", range(3))
def test_the_server_follows(hub, site_store, seed):
    check_history(hub, site_store, f"{seed} {hub.postgres_url is None}", rounds=7)
