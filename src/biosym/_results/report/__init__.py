"""Results as HTML: a page to send, or a card in a notebook. Plots are SVG and formulas MathML, so no
library is embedded and none is fetched.
"""

from typing import Any

from biosym._results.report import laws, systems
from biosym.ode import System


def page_of(result: Any) -> str:
    return systems.page(result) if isinstance(result, System) else laws.page(result)


def card_of(result: Any) -> str:
    return systems.card(result) if isinstance(result, System) else laws.card(result)
