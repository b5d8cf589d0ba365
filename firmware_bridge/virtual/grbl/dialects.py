"""The settings of the virtual GRBL, and how grblHAL and FluidNC differ from it."""

from dataclasses import dataclass, field

from exine.core.motion import Xyz


@dataclass(frozen=True)
class Dialect:
    banner: str
    build_info: tuple[str, ...]
    planner_blocks: int = 15
    receive_bytes: int = 128
    boot_noise: tuple[str, ...] = ()
    settings: dict[int, float] = field(default_factory=dict)
    """Factory settings that differ from GRBL's."""
    is_hal: bool = False
    """Errors stick, and reports are longer."""
    is_fluidnc: bool = False
    """Most settings have names in place of numbers."""
    waits_on_zero_dwell: bool = True
    """FluidNC does so only since 3.9.5."""


DIALECTS = {
    "grbl": Dialect("Grbl 1.1h ['$' for help]", ("[VER:1.1h.20190830:]", "[OPT:V,15,128]")),
    "grblhal": Dialect(
        "GrblHAL 1.1f ['$' or '$HELP' for help]",
        (
            *("[VER:1.1f.20260817:]", "[OPT:VNML+,100,1024,3,0]", "[AXS:3:XYZ]"),
            *("[NEWOPT:ENUMS,RT+,TC,SED]", "[FIRMWARE:grblHAL]", "[SIGNALS:D]"),
            *("[NVS STORAGE:*EEPROM]", "[DRIVER:Simulator]", "[DRIVER VERSION:260324]"),
        ),
        planner_blocks=100,
        receive_bytes=1023,
        settings={10: 511, 44: 4, 45: 3, 46: 0},
        is_hal=True,
    ),
    "fluidnc": Dialect(
        "Grbl 4.0 [FluidNC v4.0.0 (virtual) '$' for help]",
        ("[VER:4.0 FluidNC v4.0.0 (virtual) :]", "[OPT:PHS]", "[MSG:Machine: virtual]"),
        boot_noise=("\xff\xfe\x80ets", "[MSG:INFO: FluidNC v4.0.0]", "[MSG:INFO: Axis count 3]"),
        settings={44: 4, 45: 3, 46: 0},
        is_fluidnc=True,
    ),
}


def per_axis(first: int, values: Xyz) -> dict[int, float]:
    return {first + axis: value for axis, value in enumerate(values)}


FACTORY_SETTINGS: dict[int, float] = {
    **{0: 10, 1: 25, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 10: 1, 11: 0.01, 12: 0.002, 13: 0},
    **{20: 0, 21: 0, 22: 0, 23: 0, 24: 25, 25: 500, 26: 250, 27: 1, 30: 1000, 31: 0, 32: 0},
    **per_axis(100, Xyz(250, 250, 250)),
    **per_axis(110, Xyz(500, 500, 500)),
    **per_axis(120, Xyz(10, 10, 10)),
    **per_axis(130, Xyz(200, 200, 200)),
}


def listed(settings: dict[int, float], *, is_fluidnc: bool) -> list[str]:
    """The lines that answer `$$`."""
    return [
        f"${number}={value:.{3 if number >= 100 or number in (11, 12, 24, 25, 27) else 0}f}"
        for number, value in settings.items()
        if not is_fluidnc or number >= 100 or number in (20, 21, 22, 23, 30, 32)
    ]


def named(settings: dict[int, float]) -> dict[str, str]:
    """FluidNC's names for what the others keep under numbers."""
    values = {"/stepping/idle_ms": f"{settings[1]:.0f}"}
    for bit, axis in enumerate("xyz"):
        cycles = [number - 43 for number in (44, 45, 46) if int(settings[number]) >> bit & 1]
        is_positive = not int(settings[23]) >> bit & 1
        values[f"/axes/{axis}/homing/cycle"] = str(min(cycles, default=0))
        values[f"/axes/{axis}/homing/positive_direction"] = str(is_positive).lower()
        values[f"/axes/{axis}/homing/mpos_mm"] = "0.000"
    return values
