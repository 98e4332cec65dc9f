"""The sketches that lie one change away from a system."""

from collections.abc import Iterator, Sequence
from itertools import product

from biosym._search.systems.sketch import Flow, Sketch


def replaced(system: Sequence[Flow], equation: int, flows: list[Flow]) -> Iterator[Sketch]:
    """With new flows into one equation; and, where one of them supplants a shared rate, with that done in all."""
    others = [flow for flow in system if flow.equation != equation]
    yield Sketch.of(others + flows)
    old = {flow.rate: flow for flow in system if flow.equation == equation}
    lost = [flow for rate, flow in old.items() if all(rate is not each.rate for each in flows)]
    for gone, new in product(lost, (flow for flow in flows if flow.rate not in old)):
        if gone.coefficient * new.coefficient > 0 and any(flow.rate is gone.rate for flow in others):
            ratio = new.coefficient / gone.coefficient
            yield Sketch.of(
                [
                    Flow(flow.equation, new.rate, flow.coefficient * ratio, new.inner)
                    if flow.rate is gone.rate
                    else flow
                    for flow in others
                ]
                + flows
            )


def unshared(sketch: Sketch) -> Iterator[Sketch]:
    """Without each rate that several equations share, or with other inner values for it in the last of them."""
    for rate in sketch.places:
        flows = [flow for flow in sketch.flows if flow.rate is rate]
        others = [flow for flow in sketch.flows if flow.rate is not rate]
        if len(flows) > 1:
            yield Sketch.of(others)
        if len(flows) > 1 and rate.inner:
            yield Sketch.of([*others, *flows[:-1], flows[-1]._replace(rate=rate.twin)])
