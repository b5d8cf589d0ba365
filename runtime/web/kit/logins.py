"""Password hashes and login sessions."""

import math
import re
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from exine.core.errors import InputError

PASSWORD_LENGTHS = range(10, 201)
SESSION_S = 14 * 24 * 3600
_MAX_SESSIONS = 10_000
_FAILURES_OF_AN_ADDRESS = RateLimitItemPerMinute(10, 5)
# Higher, so that one address cannot lock a person out.
_FAILURES_OF_A_NAME = RateLimitItemPerMinute(30, 5)
_HASHER = PasswordHasher()


def hash_password(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        shortest, longest = PASSWORD_LENGTHS[0], PASSWORD_LENGTHS[-1]
        raise InputError(f"A password needs {shortest} to {longest} characters.")
    return _HASHER.hash(_normalised(password))


def local_path(asked: str) -> str:
    """Where a login returns to: the page that was asked for, unless it is on another host.

    Browsers drop tabs and newlines, and take two slashes or a backslash for another host.
    """
    return asked if re.fullmatch(r"/(?!/)[!-~]*", asked) and "\\" not in asked else "/"


class _Session(NamedTuple):
    name: str
    password_hash: str
    ends_s: float


class Logins:
    """Checks passwords, limits failed attempts, and owns the sessions. Any thread may call it.

    Sessions live in memory. One ends on logout, restart, or a change of its password.
    """

    def __init__(self, cookie: str, password_hash_of: Callable[[str], str | None]) -> None:
        """Ports share their cookies, so each application names its own."""
        self._cookie, self._password_hash_of = cookie, password_hash_of
        self._sessions: dict[str, _Session] = {}
        self._failures = MovingWindowRateLimiter(MemoryStorage())
        self._lock = threading.Lock()  # One password check at a time: each takes 64 MB.

    def log_in(self, request: Request, response: Response, name: str, password: str) -> None:
        """Sets the session cookie, or raises 401 or 429."""
        name = " ".join(name.split())
        budgets = [
            (_FAILURES_OF_AN_ADDRESS, request.client.host if request.client else ""),
            (_FAILURES_OF_A_NAME, unicodedata.normalize("NFC", name).casefold()),
        ]
        with self._lock:
            for budget in budgets:
                if not self._failures.test(*budget):
                    reset_s = self._failures.get_window_stats(*budget).reset_time
                    wait_s = max(1, math.ceil(reset_s - time.time()))
                    message = f"Too many failed logins. Try again in {wait_s} s."
                    raise HTTPException(429, message, {"Retry-After": str(wait_s)})
            known = self._password_hash_of(name)
            if not _matches(known or _decoy_hash(), password) or known is None:
                for budget in budgets:
                    self._failures.hit(*budget)
                raise HTTPException(401, "That name and password do not match.")
            key = secrets.token_urlsafe()
            self._sessions[key] = _Session(name, known, time.monotonic() + SESSION_S)
            if len(self._sessions) > _MAX_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
        is_secure = request.url.scheme == "https"
        response.set_cookie(self._cookie, key, SESSION_S, secure=is_secure, httponly=True)

    def log_out(self, request: Request, response: Response) -> None:
        with self._lock:
            self._sessions.pop(request.cookies.get(self._cookie, ""), None)
        response.delete_cookie(self._cookie)

    def user_of(self, request: Request) -> str | None:
        session = self._sessions.get(request.cookies.get(self._cookie, ""))
        if session is None or session.ends_s < time.monotonic():
            return None
        is_current = self._password_hash_of(session.name) == session.password_hash
        return session.name if is_current else None


def _matches(password_hash: str, password: str) -> bool:
    try:
        return _HASHER.verify(password_hash, _normalised(password))
    except VerificationError:
        return False


def _normalised(password: str) -> bytes:
    """The password in one Unicode form, since keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _decoy_hash() -> str:
    """A hash to check for an unknown name, which must take as long as a wrong password."""
    return _HASHER.hash(secrets.token_bytes())
