"""The names and sizes that a turingas source declares in its blocks."""

import re
from collections.abc import Callable

from sassbench.arch import Arch
from sassbench.errors import Problem
from sassbench.sass.directives import whole_number
from sassbench.sass.instruction import Operand
from sassbench.sass.kernel import Variable
from sassbench.sass.layout import CONSTANT_BANK, kernel_layout, kernel_limits
from sassbench.sass.names import Names
from sassbench.sass.operands import parse_register
from sassbench.sass.turingas.blocks import BlockUse, Line, take_blocks

HOME_ARCH = Arch(75)
_INDICES = re.compile(r"([0-9]{1,3})(?:-([0-9]{1,3}))?")
_NAMES = re.compile(r"(\w+)(?:<([0-9]{1,3})-([0-9]{1,3})>(\w*))?", re.ASCII)
_BANK_0 = re.compile(r"(?<=c\[0x0\]\[)0x[0-9a-f]{1,4}(?=\])", re.IGNORECASE)


class Declarations(Names):
    """A turingas source's names. Any word may be one, even B0, and code may read one word past a variable's end."""

    def __init__(self, arch: Arch, file: str) -> None:
        super().__init__(arch)
        self.arch, self.file = arch, file
        self.parameters: list[Variable] = []
        self.constants: list[Variable] = []
        self.shared_bytes = 0
        self.problems: list[Problem] = []

    def __missing__(self, text: str) -> Operand:
        if "][" not in text:
            return super().__missing__(text)
        operand = self[text] = super().__missing__(_BANK_0.sub(self._retargeted, text))
        return operand

    def _retargeted(self, written: re.Match[str]) -> str:
        """Translate an offset in constant bank 0 from Turing's layout to that of the target architecture."""
        offset, home, here = int(written[0], 16), kernel_layout(HOME_ARCH), kernel_layout(self.arch)
        if 0 <= offset - home.parameter_base < sum(parameter.size for parameter in self.parameters):
            return hex(offset - home.parameter_base + here.parameter_base)
        moved = {old: here.launch_constants[name] for name, old in home.launch_constants.items()}
        return hex(moved.get(offset, offset))

    def _claim(self, name: str) -> None:
        if self.defines(name):
            raise ValueError(f"'{name}' is already defined")
        self.hides_registers |= bool(re.fullmatch(r"U?R[0-9]+", name))

    def take(self, lines: list[Line]) -> list[Line]:
        """Read the declaring blocks, and return the other lines."""
        readers = {
            "regs": self._register_names,
            "params": self._parameter,
            "consts": self._constant,
            "smem": self._shared,
        }
        return take_blocks(lines, {tag: self._each_line(read) for tag, read in readers.items()}, self.file)

    def _each_line(self, read: Callable[[str], None]) -> BlockUse:
        def use(block: list[Line]) -> list[Line]:
            for number, text in block:
                try:
                    if entry := "".join(text.partition("#")[0].split()):
                        read(entry)
                except ValueError as error:
                    self.problems.append(Problem(str(error), self.file, number, len(text) - len(text.lstrip()) + 1))
            return []

        return use

    def _register_names(self, entry: str) -> None:
        parts = re.split("([:~])", entry)
        if len(parts) != 3:
            raise ValueError("write INDICES : NAMES, or INDICES ~ NAMES to leave indices spare")
        indices = [n for m in _each(_INDICES, parts[0]) for n in range(int(m[1]), int(m[2] or m[1]) + 1)]
        names = [
            name
            for m in _each(_NAMES, parts[2])
            for name in ([f"{m[1]}{n}{m[4]}" for n in range(int(m[2]), int(m[3]) + 1)] if m[2] else [m[1]])
        ]
        if len(names) > len(indices) or (parts[1] == ":" and len(names) < len(indices)):
            raise ValueError(f"there are {len(indices)} registers for {len(names)} names")
        for name, index in zip(names, indices, strict=False):
            self.add_register(name, parse_register(f"R{index}"))

    def _parameter(self, entry: str) -> None:
        base, room = kernel_layout(self.arch).parameter_base, kernel_limits(self.arch).parameter_bytes
        self._variable(entry, self.parameters, 0, base, room)

    def _constant(self, entry: str) -> None:
        self._variable(entry, self.constants, CONSTANT_BANK, 0, kernel_limits(self.arch).constant_bytes)

    def _variable(self, entry: str, earlier: list[Variable], bank: int, base: int, room: int) -> None:
        name, _, size_text = entry.partition(",")
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError("write NAME, BYTES")
        offset = earlier[-1].offset + earlier[-1].size if earlier else 0
        size = whole_number(size_text, f"the size of {name}", 1, room - offset)
        if size % 4:
            raise ValueError(f"the size of {name} must be a multiple of 4")
        self.add_variable(bank, Variable(name, base + offset, size + 4))
        earlier.append(Variable(name, offset, size))

    def _shared(self, entry: str) -> None:
        most = kernel_limits(self.arch).static_shared_bytes
        self.shared_bytes = whole_number(entry, "static shared memory (ask for more at launch)", 0, most)


def _each(pattern: re.Pattern[str], items: str) -> list[re.Match[str]]:
    matches = []
    for item in filter(None, items.split(",")):
        if not (match := pattern.fullmatch(item)):
            raise ValueError(f"cannot read '{item[:40]}': a range is written 4-7 for indices and v<0-3> for names")
        matches.append(match)
    return matches
