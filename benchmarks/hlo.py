"""Counts what a compiled GPU program launches, writes and asks of the host, from XLA's text."""

import math
import re
from typing import NamedTuple

# These only name or regroup buffers, or wait for work that was counted when it began.
_FREE = set("parameter constant tuple get-tuple-element bitcast opt-barrier after-all".split())
_COMPUTATION = re.compile(r"^(ENTRY )?%([\w.\-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"%([\w.\-]+) = (.*?) ([a-z][\w\-]*)\((.*?)\)(.*)")
_CALLED = re.compile(r"(?:body|calls|to_apply|_computation)=%([\w.\-]+)|_computations=\{(.*?)\}")
_NAME = re.compile(r"%([\w.\-]+)")
# The operand that holds the new entries, for operations that write them in place.
_UPDATE = {"dynamic-update-slice": 1, "scatter": -1}


class Cost(NamedTuple):
    launches: int = 0
    reads: int = 0
    """Conditions that the host must fetch before it can go on."""
    written: int = 0
    """Bytes."""


class Instruction(NamedTuple):
    shape: str
    operation: str
    operands: list[str]
    attributes: str

    @property
    def called(self) -> list[str]:
        found = _CALLED.findall(self.attributes)
        return [name for one, many in found for name in ([one] if one else _NAME.findall(many))]

    @property
    def trips(self) -> int | None:
        """None for a loop whose condition the host must read."""
        known = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.attributes)
        return int(known[1]) if known else None

    @property
    def nbytes(self) -> int:
        arrays = re.findall(r"\b[a-z]+(\d*)\[([\d,]*)\]", self.shape)
        return sum(
            int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", axes)))
            for bits, axes in arrays
        )


class Module:
    def __init__(self, text: str) -> None:
        self.computations: dict[str, dict[str, Instruction]] = {}
        for is_entry, name, body in _COMPUTATION.findall(text):
            self.computations[name] = {
                own: Instruction(shape, operation, _NAME.findall(operands), attributes)
                for own, shape, operation, operands, attributes in _INSTRUCTION.findall(body)
            }
            if is_entry:
                self.entry = name

    def main_loop(self, name: str) -> Instruction:
        """The loop in this computation that launches the most."""
        loops = [x for x in self.computations[name].values() if x.operation == "while"]
        return max(loops, key=self._cost)

    def cost(self, name: str) -> Cost:
        """A loop of unknown length counts as one trip, and a branch as its dearest side."""
        return Cost(*map(sum, zip(*map(self._cost, self.computations[name].values()), strict=True)))

    def trip(self, loop: Instruction) -> Cost:
        """One pass, with the loop's own test."""
        body = self.cost(loop.called[0])
        if loop.trips is not None:
            return body
        test = self.cost(re.findall(r"condition=%([\w.\-]+)", loop.attributes)[0])
        return Cost(body.launches + test.launches, body.reads + 1, body.written + test.written)

    def _cost(self, instruction: Instruction) -> Cost:
        match instruction.operation:
            case "while":
                return Cost(*(x * (instruction.trips or 1) for x in self.trip(instruction)))
            case "conditional":
                dearest = max(map(self.cost, instruction.called))
                return dearest._replace(reads=dearest.reads + 1)
            case "call" | "async-start":
                return self.cost(instruction.called[0])
            case "fusion":
                fused = self.computations[instruction.called[0]]
                return Cost(1, 0, _written(fused, list(fused.values())[-1]))
            case free if free in _FREE or free.endswith("-done"):
                return Cost()
        return Cost(1, 0, instruction.nbytes)


def _written(fused: dict[str, Instruction], root: Instruction) -> int:
    if root.operation in ("tuple", "bitcast"):
        return sum(_written(fused, fused[name]) for name in root.operands)
    if root.operation in _UPDATE:
        return fused[root.operands[_UPDATE[root.operation]]].nbytes
    return root.nbytes
