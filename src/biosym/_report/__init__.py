"""Results as HTML: a page to send, or a card in a notebook. Plots are SVG and formulas MathML, so no
library is embedded and none is fetched.
"""

from typing import Any

from biosym._report import laws
from biosym._results import Front, Model


def page_of(result: Any) -> str:
    if isinstance(result, Front | Model):
        return laws.page(result)
    from biosym._report import systems

    return systems.page(result)


def card_of(result: Any) -> str:
    if isinstance(result, Front | Model):
        return laws.card(result)
    from biosym._report import systems

    return systems.card(result)
