"""Pre-registered LLM-judge experiments under a cap that holds. This is the whole Python API."""

from typing import TYPE_CHECKING

from earmark import analysis, dispatcher, ledger
from earmark.ledger.lazy import lazy_names

if TYPE_CHECKING:  # each package lists its public names once, in its `__all__`
    from earmark.analysis import *  # noqa: F403
    from earmark.dispatcher import *  # noqa: F403
    from earmark.ledger import *  # noqa: F403
else:
    _NAMES = {one.__name__.rpartition(".")[2]: " ".join(one.__all__) for one in (ledger, analysis, dispatcher)}
    __getattr__, __dir__ = lazy_names(__name__, _NAMES)
    __all__ = " ".join(_NAMES.values()).split()
