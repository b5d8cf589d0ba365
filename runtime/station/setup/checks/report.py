"""What each check has found."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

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
    evidence: dict[str, Any] = field(default_factory=dict)
    save: Callable[[], None] | None = None
    """Writes the report's file. Without a file, no evidence is gathered."""

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(each.part for each in self.findings if each.status == "failed"))

    def add(self, part: str, detail: str, status: Status = "ok") -> None:
        self.findings.append(CheckResult(part, status, detail))
        self.show(self.findings[-1])
        if self.save:
            self.save()

    def gather(self, name: str, measure: Callable[[], Any]) -> None:
        """Keeps a measurement for the report's file, or else why it failed."""
        if not self.save:
            return
        try:
            self.evidence[name] = measure()
        except StoppedError:
            raise
        except (ExineError, OSError) as error:
            self.evidence[name] = {"error": str(error)}
        self.save()

    def summary(self) -> dict[str, Any]:
        checks = [result._asdict() for result in self.findings]
        return {"checks": checks, "field_s": self.field_s, "slide_s": self.slide_s}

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
