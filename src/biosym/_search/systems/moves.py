"""The sketches that lie one change away from a system."""

from collections.abc import Iterator, Sequence
from itertools import product

from biosym._search.systems.sketch import Flow, Sketch


def replaced(system: Sequence[Flow], hole: int, flows: list[Flow]) -> Iterator[list[Flow]]:
    """With new flows into one hole; and, where one of them supplants a shared rate, with that done in all."""
    others = [flow for flow in system if flow.hole != hole]
    yield others + flows
    old = {flow.rate: flow for flow in system if flow.hole == hole}
    lost = [flow for rate, flow in old.items() if all(rate is not each.rate for each in flows)]
    for gone, new in product(lost, (flow for flow in flows if flow.rate not in old)):
        sharing = [flow for flow in others if flow.rate is gone.rate]
        if gone.coefficient * new.coefficient > 0 and sharing:
            ratio = new.coefficient / gone.coefficient
            moved = [Flow(flow.hole, new.rate, flow.coefficient * ratio, new.inner) for flow in sharing]
            yield [flow for flow in others if flow.rate is not gone.rate] + moved + flows


def unshared(sketch: Sketch) -> Iterator[list[Flow]]:
    """With other inner values for a shared rate, in the last hole that has it."""
    for rate in sketch.places:
        flows = [flow for flow in sketch.flows if flow.rate is rate]
        others = [flow for flow in sketch.flows if flow.rate is not rate]
        if len(flows) > 1 and rate.inner:
            yield [*others, *flows[:-1], flows[-1]._replace(rate=rate.twin)]
