"""What each check has found."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from exine.core.errors import ExineError, StoppedError

Status = Literal["ok", "warning", "failed", "not tried"]


class CheckResult(NamedTuple):
    part: str
    status: Status
    detail: str
    """Of a failure: its cause and its remedy."""


@dataclass
class CheckReport:
    show: Callable[[CheckResult], None] = lambda finding: None
    findings: list[CheckResult] = field(default_factory=list)
    field_s: float | None = None
    slide_s: float | None = None

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(each.part for each in self.findings if each.status == "failed"))

    def add(self, part: str, detail: str, status: Status = "ok") -> None:
        self.findings.append(CheckResult(part, status, detail))
        self.show(self.findings[-1])

    @contextmanager
    def trying(self, part: str) -> Iterator[None]:
        """An error inside becomes this part's finding, and the checks go on."""
        try:
            yield
        except StoppedError:
            raise
        except (ExineError, OSError) as error:
            self.add(part, str(error), "failed")

    def leave_out(self, parts: tuple[str, ...], why: str) -> None:
        tried = {each.part for each in self.findings}
        for part in parts:
            if part not in tried:
                self.add(part, why, "not tried")
