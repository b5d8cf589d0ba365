"""Readings of a trap's air flow, each with its meter."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert, select

from exine.core.errors import InputError
from exine.runtime.counts.statuses import Meter
from exine.runtime.counts.tape import USUAL_FLOWS_L_MIN, is_usual_flow
from exine.runtime.store.journal import inserted_id
from exine.runtime.store.tables import flow_readings

_POSSIBLE_L_MIN = (0.1, 100)


@dataclass(frozen=True)
class FlowReading:
    id: int
    drum_id: int
    flow_l_min: float
    meter: str
    at_s: int | None


def insert_flow(
    connection: Connection,
    drum_id: int,
    flow_l_min: float,
    meter: Meter,
    at_s: int | None,
    doubts: list[str],
) -> FlowReading:
    if not _POSSIBLE_L_MIN[0] <= flow_l_min <= _POSSIBLE_L_MIN[1]:
        raise InputError(
            f"{flow_l_min:g} L/min is not a trap's flow. If the pump stopped, log an incident.",
            command_hint="Use `exine drum incident --pump-off`.",
        )
    if not is_usual_flow(flow_l_min, meter):
        low, high = USUAL_FLOWS_L_MIN[meter]
        doubts.append(
            f"{flow_l_min:g} L/min is odd: the {meter.value} meter usually reads {low:g} to "
            f"{high:g}. Check the reading and its meter."
        )
    row = insert(flow_readings).values(
        drum_id=drum_id, flow_l_min=flow_l_min, meter=meter.value, at_s=at_s
    )
    return FlowReading(inserted_id(connection, row), drum_id, flow_l_min, meter.value, at_s)


def flows_of(connection: Connection, drum_id: int) -> list[FlowReading]:
    query = select(flow_readings).where(flow_readings.c.drum_id == drum_id)
    return [FlowReading(*row) for row in connection.execute(query.order_by(flow_readings.c.id))]
