"""The routes' dependencies: the application's context, the store and the chosen site."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request
from pydantic import Field
from starlette.exceptions import HTTPException

from exine.core.errors import ExineError, NoConfigurationError
from exine.runtime.store.database import DATABASE_NAME, Store
from exine.runtime.store.journal import Signature
from exine.runtime.store.scans.progress import latest_site
from exine.runtime.store.sites import Site, get_site
from exine.runtime.web.pages.file_scans.reader import FileReader, FileSetup
from exine.runtime.web.teaching.likeness_order import LikenessOrder
from exine.runtime.web.teaching.naming import Suggestions
from exine.runtime.web.teaching.worker import BackgroundWorker

NAME_COOKIE = "exine_name"

Id = Annotated[int, Field(ge=0, lt=2**53)]


class AppContext:
    """What the routes of one web process share. It owns the store and the workers.

    Any of uvicorn's threads may call it. The store is opened at its first use, so the pages can
    still start and report a broken database or configuration.
    """

    def __init__(self, data_dir: Path, count_slots: Callable[[], int], files: FileSetup) -> None:
        """`count_slots` reads the station's configuration, and raises if that is broken."""
        self.data_dir, self.count_slots = data_dir.expanduser().absolute(), count_slots
        self.teaching_worker, self.describing_worker = BackgroundWorker(), BackgroundWorker()
        self.suggestions, self.likeness_order = Suggestions(), LikenessOrder()
        self.files = FileReader(self.data_dir, self.store, files)
        self._store: Store | None = None
        self._opening = threading.Lock()

    @property
    def is_new(self) -> bool:
        return not (self.data_dir / DATABASE_NAME).exists()

    @property
    def why_no_microscope(self) -> str | None:
        """None where one is set up, even with a broken configuration."""
        try:
            self.count_slots()
        except NoConfigurationError as absence:
            return str(absence)
        except (ExineError, OSError):
            return None
        return None

    def store(self, *, create: bool = False) -> Store:
        with self._opening:
            if self._store is None:
                self._store = Store(self.data_dir, create=create)
            return self._store

    def close(self) -> None:
        self.teaching_worker.stop()
        self.describing_worker.stop()
        if self._store:
            self._store.close()


def user_name(request: Request) -> str:
    """Who signs a change: the login, else the name given in this browser, else the system user."""
    user: str | None = getattr(request.state, "user", None)
    return user or Signature(who=unquote(request.cookies.get(NAME_COOKIE, ""))[:100].strip()).name


async def _app_context(request: Request) -> AppContext:
    context: AppContext = request.app.state.context
    return context


Context = Annotated[AppContext, Depends(_app_context)]


def _store(context: Context) -> Store:
    if context.is_new:
        raise HTTPException(303, headers={"Location": "/sites"})
    return context.store()


OpenStore = Annotated[Store, Depends(_store)]


def _site(store: OpenStore, site: str = "") -> Site:
    if found := get_site(store, site) if site else latest_site(store):
        return found
    raise HTTPException(303, headers={"Location": "/sites"})


ChosenSite = Annotated[Site, Depends(_site)]
