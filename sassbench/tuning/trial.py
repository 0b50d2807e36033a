"""Run two builds of a kernel on the same memory, and find every byte in which their results differ."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassbench.cubin.variables import POINTER_BYTES, ModuleVariable
from sassbench.device.job import Argument, Buffer, Device, Job, Launch, Pointer
from sassbench.sass.layout import round_up
from sassbench.units import MIB

Value = NDArray[Any] | np.generic
Place = int | str  # an argument's position, or words that name other memory

_ARENA = "arena"
_MARGIN = MIB
_PAGE = 2 * MIB  # the driver maps whole pages, so a write past a smaller allocation would not fault


class Arena:
    """One allocation for all buffers, with random bytes around each, so that an out-of-bounds write is detected."""

    def __init__(self, arguments: Sequence[Value]) -> None:
        arrays = {position: each for position, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        rooms = [round_up(array.nbytes + 2 * _MARGIN, _PAGE) for array in arrays.values()]
        content = np.empty(max(sum(rooms), 1), np.uint8)
        noise = np.random.default_rng(0).integers(0, 256, _MARGIN + _PAGE, np.uint8)
        self.buffers: dict[Place, slice] = {}
        self.margins: dict[Place, slice] = {}
        for (position, array), room, end in zip(arrays.items(), rooms, accumulate(rooms), strict=True):
            start = end - room + _MARGIN
            self.buffers[position] = slice(start, start + array.nbytes)
            self.margins[f"the memory before argument {position}"] = slice(start - _MARGIN, start)
            self.margins[f"the memory after argument {position}"] = slice(start + array.nbytes, end)
            content[self.buffers[position]] = np.frombuffer(array.tobytes(), np.uint8)
        for margin in self.margins.values():
            content[margin] = noise[: margin.stop - margin.start]
        self.buffer = Buffer(_ARENA, content.nbytes, content.tobytes(), zeroed=False)
        self.arguments: list[Argument] = [
            Pointer(_ARENA, self.buffers[position].start) if position in arrays else each.tobytes()
            for position, each in enumerate(arguments)
        ]

    def split(self, content: bytes) -> dict[Place, NDArray[np.uint8]]:
        whole = np.frombuffer(content, np.uint8)
        return {place: whole[span] for place, span in (self.buffers | self.margins).items()}


class Memory(NamedTuple):
    """What one run has left in the buffers, around them, and in the `__device__` variables."""

    contents: Mapping[Place, NDArray[np.uint8]]
    written: Sequence[Place]
    capacity: int  # the blocks of this kernel that the card holds at once


def memory_after(
    gpu: Device, arena: Arena, launch: Launch, variables: Sequence[ModuleVariable], timeout: float
) -> Memory:
    """Run the launch once, from the arena's first contents and in a module of its own. Raises LaunchError."""
    writable = [each for each in variables if not each.is_constant]
    watched = launch._replace(read=[_ARENA], watched=[each.name for each in writable])
    outcome = gpu.run(Job([arena.buffer], [watched], timeout, asks_capacity=True))
    sample = outcome.samples[0][0]
    before, after = arena.split(arena.buffer.data), arena.split(sample.buffers[_ARENA])
    for variable in writable:
        place = f"the variable {variable.name}"
        before[place], after[place] = _without_addresses(variable, *sample.variables[variable.name])
    return Memory(after, list(differences(before, after)), outcome.capacities[0] * gpu.info.sms)


def _without_addresses(variable: ModuleVariable, before: bytes, after: bytes) -> Iterator[NDArray[np.uint8]]:
    """Yield a variable's bytes before and after a run, with each loader-written address replaced by its change."""
    for content in before, after:
        array = np.frombuffer(content, np.uint8).copy()
        for span in (slice(at, at + POINTER_BYTES) for at in variable.pointers):
            moved = int.from_bytes(content[span], "little") - int.from_bytes(before[span], "little")
            array[span] = np.frombuffer((moved % 2**64).to_bytes(POINTER_BYTES, "little"), np.uint8)
        yield array


def differences(one: Mapping[Place, NDArray[np.uint8]], other: Mapping[Place, NDArray[np.uint8]]) -> dict[Place, int]:
    """Return the number of bytes that differ, for each place where any does."""
    return {place: count for place in one if (count := int(np.count_nonzero(one[place] != other[place])))}


def random_filling(variable: ModuleVariable) -> bytes:
    """Return random bytes that give numbers of a moderate size when read as 16-, 32- or 64-bit floats."""
    random = np.random.default_rng(list(variable.name.encode()))
    halves = random.uniform(0.25, 1, variable.size // 2 + 1) * random.choice([-1, 1], variable.size // 2 + 1)
    upper = (halves.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return bytes(upper.tobytes()[: variable.size])
