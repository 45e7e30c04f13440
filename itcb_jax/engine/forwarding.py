"""Which of its inputs a traced function reads, and which it just hands on."""

from typing import Any


def forwarded_inputs(closed: Any) -> list[int | None]:
    """For each output, the number of the input that it is known to be."""
    jaxpr = getattr(closed, "jaxpr", closed)
    # By identity, since a literal cannot be hashed.
    sources: dict[int, int | None] = {id(x): number for number, x in enumerate(jaxpr.invars)}
    for equation in jaxpr.eqns:
        if equation.primitive.name == "jit":
            inner = forwarded_inputs(equation.params["jaxpr"])
            for output, number in zip(equation.outvars, inner, strict=True):
                if number is not None:
                    sources[id(output)] = sources.get(id(equation.invars[number]))
    return [sources.get(id(output)) for output in jaxpr.outvars]


def read_inputs(closed: Any) -> list[bool]:
    """For each input, whether it leads to an output or an effect."""
    jaxpr = closed.jaxpr
    needed = set(map(id, jaxpr.outvars))
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
    return [id(x) in needed for x in jaxpr.invars]
