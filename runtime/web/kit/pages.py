"""Templates that escape what they are given, and the files that every page loads."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.staticfiles import StaticFiles
from starlette.templating import Jinja2Templates

_KIT = "exine.runtime.web.kit"


def templates_of(package: str) -> Jinja2Templates:
    """Loads a package's `templates` folder. They may extend base.html and use chart.html."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(_KIT)])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return Jinja2Templates(env=environment)


def mount_kit(app: Starlette) -> None:
    app.mount("/kit", StaticFiles(packages=[(_KIT, "static")]))
