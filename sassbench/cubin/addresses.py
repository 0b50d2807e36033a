"""Find the code addresses inside compiled instructions, and put labels in their place."""

from collections.abc import Iterator, Sequence

from sassbench.arch import Arch
from sassbench.cubin.code import RELATIVE_AS_PRINTED
from sassbench.cubin.conventions import conventions
from sassbench.cubin.references import References
from sassbench.sass.instruction import WORD_BYTES, Instruction, branch_target, label_operand
from sassbench.sass.kernel import START, label_at

_FARTHEST_SETUP = 256  # instructions between the load of a return address and its call
_FLOW = frozenset({"CALL", "JMP", "JMX", "JMXU", "LEPC", *RELATIVE_AS_PRINTED})


class Addresses:
    """A kernel's instructions with code addresses as labels, the offsets labelled, and any obstacles to moving code."""

    def __init__(self, instructions: Sequence[Instruction], references: References, arch: Arch) -> None:
        self.instructions = list(instructions)
        self.places: set[int] = set()
        self.obstacles: list[str] = []
        self.calls_through_table = False
        self._references = references
        facts = conventions(arch)
        for index, instruction in enumerate(instructions):
            address = index * WORD_BYTES
            if instruction.is_raw:
                first, last = facts.flow_opcodes
                if first <= int(instruction.operands[0].numbers[0]) & facts.opcode_mask <= last:
                    self.obstacles.append(f"the raw word at {address:#x} may hold a code address")
            elif address not in references.relocated:
                position = branch_target(instruction)
                target = None if position is None else int(instruction.operands[position].numbers[0])
                if position is not None and target is not None:
                    self._label(index, position, target)
                if instruction.opcode in _FLOW:
                    self._follow(index, target)

    def _follow(self, index: int, target: int | None) -> None:
        instruction, address = self.instructions[index], index * WORD_BYTES
        if instruction.opcode in RELATIVE_AS_PRINTED and address in self._references.indirect:
            stored = instruction.operands[-1].numbers
            if stored and stored[0] + address + WORD_BYTES == 0:
                self._label(index, len(instruction.operands) - 1, 0)
            else:
                self.obstacles.append(f"the jump table of the branch at {address:#x} does not count from the start")
        elif instruction.opcode == "CALL":
            through_register = any(operand.shape in ("R", "UR") for operand in instruction.operands)
            self.calls_through_table |= through_register and target is not None
            # The compiler also uses CALL as a far branch, with no way back.
            if through_register or target is None or target in self._references.functions:
                self._label_return(index)
        elif instruction.opcode == "LEPC":
            if target is None:
                self._label_own_address(index)
        else:
            self.obstacles.append(f"it is not known where the branch at {address:#x} can go")

    def _label(self, index: int, position: int, place: int) -> None:
        if place % WORD_BYTES or not 0 <= place <= len(self.instructions) * WORD_BYTES:
            self.obstacles.append(f"the instruction at {index * WORD_BYTES:#x} points outside the kernel")
            return
        instruction = self.instructions[index]
        counts_from_start = place == 0 and any(operand.shape in ("R", "UR") for operand in instruction.operands)
        if not counts_from_start:
            self.places.add(place)
        label = label_operand(START if counts_from_start else label_at(place))
        self.instructions[index] = instruction.with_operand(position, label)

    def _label_return(self, call: int) -> None:
        """Label a call's return address, which the caller loads as an immediate, with LEPC or through a relocation."""
        back = (call + 1) * WORD_BYTES
        setup = []
        for index in range(call - 1, max(call - _FARTHEST_SETUP, 0) - 1, -1):
            if self.instructions[index].opcode == "CALL":
                break
            setup.append(index)
        by_lepc = any(
            self.instructions[index].operands[-1:] == (label_operand(label_at(back)),)
            for index in setup
            if self.instructions[index].opcode == "LEPC"
        )
        if by_lepc or (back in self._references.places and self._is_relocated(setup)):
            return
        loads = list(self._loads_of(back, setup))
        if len(loads) == 1:
            self._label(*loads[0], back)
        else:
            self.obstacles.append(f"the return address of the call at {call * WORD_BYTES:#x} cannot be told for sure")

    def _is_relocated(self, indices: list[int]) -> bool:
        return any(index * WORD_BYTES in self._references.relocated for index in indices)

    def _label_own_address(self, lepc: int) -> None:
        """Label the offset that code before sm_90 subtracts from LEPC's own address to find the kernel's start."""
        after = range(lepc + 1, min(lepc + _FARTHEST_SETUP, len(self.instructions)))
        call = next((index for index in after if self.instructions[index].opcode == "CALL"), lepc)
        loads = list(self._loads_of(lepc * WORD_BYTES, range(lepc + 1, call)))
        if len(loads) == 1:
            self._label(*loads[0], lepc * WORD_BYTES)
        else:
            self.obstacles.append(f"it is not known what becomes of the address read at {lepc * WORD_BYTES:#x}")

    def _loads_of(self, value: int, indices: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Find the plain MOVs of `value`. The compiler uses them for code addresses, and seldom for other constants."""
        for index in indices:
            instruction = self.instructions[index]
            if instruction.opcode in ("MOV", "UMOV") and instruction.operands[1][:4] == ("number", "I", (), (value,)):
                yield index, 1
