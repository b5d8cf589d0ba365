from support.network import hub, running_hub  # noqa: F401
from support.released import released  # noqa: F401
