"""How the service behaves. None of it is in the station's file, which may be what is broken."""

from pathlib import Path

from pydantic import Field

from exine.core.settings import Settings

MIN_FREE_GB = 1.0


class ServiceSettings(Settings):
    config: Path
    data_dir: Path
    model: Path | None = None
    once: bool = False
    """End when the holder is done, or at the first fault."""
    picture_budget_gb: float = Field(100.0, gt=0)
    min_free_gb: float = Field(MIN_FREE_GB, gt=0)
    """Scanning pauses below it, and pictures are purged below twice as much."""
    hang_s: float = Field(120.0, ge=1)
    """Work that makes no step for this long is hung."""
    start_delay_s: float = Field(10.0, ge=0)
    """The holder's log must be unchanged for this long before the stage moves."""
    first_retry_s: float = Field(2.0, gt=0)
    housekeeping_every_s: float = Field(30.0, gt=0)
    calm_s: float = Field(300.0, ge=0)
    """A fault is told to be over once it has been gone for this long."""
    alerts_apart_s: float = Field(60.0, ge=0)
    sync_patience_s: float = Field(6 * 3600.0, ge=0)
