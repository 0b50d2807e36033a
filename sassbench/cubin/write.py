"""Write a cubin from scratch: the sections, symbols and attributes that ptxas writes for the same kernels."""

import struct
from collections.abc import Sequence

from sassbench import __version__
from sassbench.arch import Arch
from sassbench.cubin import elf
from sassbench.cubin.attributes import (
    BYTE,
    FLAG,
    HALF,
    SHT_NV_COMPAT,
    SHT_NV_INFO,
    Attribute,
    Code,
    pack_attributes,
    sized,
)
from sassbench.cubin.code import barrier_count, encode_kernel, exit_offsets, padding, register_count
from sassbench.cubin.conventions import BARRIERS_SHIFT, CODE_ALIGNMENT, NEW_ABI, OLD_ABI, REGISTERS_SHIFT, conventions
from sassbench.cubin.elf import Section, Symbol
from sassbench.errors import AsmError, Problem
from sassbench.sass.batches import with_opcode
from sassbench.sass.encode import encode_word
from sassbench.sass.instruction import RAW, WORD_BYTES, branch_target
from sassbench.sass.kernel import Kernel
from sassbench.sass.layout import CONSTANT_BANK, kernel_layout, kernel_limits, round_up
from sassbench.sass.syntax import parse_instruction

_OS_ABI = {OLD_ABI: 0x33, NEW_ABI: 0x41}
_CUDA_VERSION = {OLD_ABI: 129, NEW_ABI: 130}
_PARAMETER_IN_CONSTANT_BANK = 0x1F000
_RESERVED_SHARED = ".nv.shared.reserved.0"
_STO_RESERVED_SHARED = 0xA0
_CONSTANTS = f".nv.constant{CONSTANT_BANK}"
_STRINGS, _SYMBOLS = 2, 3
_MOST_KERNELS = 16_000  # four sections each, numbered in 16 bits
_CLOSING_BRANCH = parse_instruction("[B------:R-:W-:Y:S00] BRA 0x0")  # to itself, when encoded at address 0


def write_cubin(kernels: Sequence[Kernel]) -> bytes:
    """Return a cubin of scheduled kernels, which must share their architecture and constants. Raises AsmError."""
    codes = _encoded(kernels)
    arch = kernels[0].arch
    facts = conventions(arch)
    names = _section_names(kernels)
    index = {name: number for number, name in enumerate(names)}
    symbols = _symbols(kernels, codes, index)
    symbol = {each.name: number for number, each in enumerate(symbols)}
    strings, string_offsets = elf.string_table(symbol)
    symbol_table = elf.pack_symbols(each._replace(name_offset=string_offsets[each.name]) for each in symbols)

    sections = [
        Section(""),
        Section(".shstrtab", type=elf.SHT_STRTAB, alignment=1),
        Section(".strtab", type=elf.SHT_STRTAB, alignment=1).holding(strings),
        Section(".symtab", type=elf.SHT_SYMTAB, link=_STRINGS, info=len(symbols) - len(kernels), alignment=8)
        ._replace(entry_size=elf.SYMBOL_BYTES)
        .holding(symbol_table),
        Section(_RESERVED_SHARED, type=elf.SHT_NOBITS, flags=elf.SHF_WRITE | elf.SHF_ALLOC, alignment=1),
        *(_new_abi_sections(arch, index) if facts.abi == NEW_ABI else ()),
    ]
    if constants := kernels[0].constants:
        bank = Section(_CONSTANTS, type=elf.SHT_PROGBITS, flags=elf.SHF_ALLOC, alignment=16)
        sections.append(bank.holding(bytes(constants[-1].offset + constants[-1].size)))
    shared_attributes = []
    for kernel, code in zip(kernels, codes, strict=True):
        registers, own_symbol = register_count(kernel), symbol[kernel.name]
        sections += _kernel_sections(kernel, code, registers, index, symbol)
        shared_attributes += [
            sized(Code.REGCOUNT, own_symbol, registers),
            sized(Code.FRAME_SIZE, own_symbol, kernel.stack_bytes),
            sized(Code.MIN_STACK_SIZE, own_symbol, kernel.stack_bytes),
        ]
    info = Section(".nv.info", type=SHT_NV_INFO, link=_SYMBOLS, alignment=4)
    by_name = {section.name: section for section in (*sections, info.holding(pack_attributes(shared_attributes)))}
    ident = elf.MAGIC + bytes([2, 1, 1, _OS_ABI[facts.abi], facts.abi])
    version = _CUDA_VERSION[OLD_ABI] if facts.abi == OLD_ABI else 1
    return elf.write_elf(ident, version, facts.flags, [by_name[name] for name in names])


def _encoded(kernels: Sequence[Kernel]) -> list[bytes]:
    codes: list[bytes] = []
    problems: list[Problem] = []
    for kernel in kernels:
        if reason := _why_unwritable(kernel):
            problems.append(Problem(f"{kernel.name} {reason}", kernel.file))
        try:
            codes.append(_closed(kernel))
        except AsmError as error:
            problems += error.problems
    if len({kernel.name for kernel in kernels} - {constant.name for constant in kernels[0].constants}) < len(kernels):
        problems.append(Problem("each kernel and each constant needs a name of its own", kernels[0].file))
    if len(kernels) > _MOST_KERNELS:
        problems.append(Problem(f"a cubin holds {_MOST_KERNELS:,} kernels at most", kernels[0].file))
    if problems:
        raise AsmError(problems)
    return codes


def _why_unwritable(kernel: Kernel) -> str:
    if kernel.needs_base or kernel.relocated or not kernel.is_entry:
        return "depends on the cubin that it came from: assemble it with --into THAT.cubin"
    if kernel.registers is None and with_opcode(kernel.instructions, RAW):
        return "has a raw word, whose registers cannot be counted: add .registers COUNT"
    return ""


def _closed(kernel: Kernel) -> bytes:
    """Encode the kernel, adding any missing closing self-branch and NOPs for the instruction prefetcher to run into."""
    last = next((i for i in reversed(range(len(kernel.instructions))) if kernel.instructions[i].opcode != "NOP"), 0)
    closing = kernel.instructions[last]
    position = branch_target(closing)
    code = encode_kernel(kernel)
    if closing.guard or position != 0 or kernel.labels.get(closing.operands[0].pattern) != last:
        last = len(kernel.instructions)
        code += encode_word(_CLOSING_BRANCH, kernel.arch).to_bytes(WORD_BYTES, "little")
    size = max(len(code), (last + 1) * WORD_BYTES + conventions(kernel.arch).least_padding)
    return code + padding(kernel, round_up(size, CODE_ALIGNMENT) - len(code))


def _section_names(kernels: Sequence[Kernel]) -> list[str]:
    arch = kernels[0].arch
    return [
        *("", ".shstrtab", ".strtab", ".symtab"),
        *((".note.nv.tkinfo", ".note.nv.cuinfo", ".nv.compat") if conventions(arch).abi == NEW_ABI else ()),
        ".nv.info",
        *(f".nv.info.{kernel.name}" for kernel in kernels),
        *([_CONSTANTS] if kernels[0].constants else []),
        *(f".nv.constant0.{kernel.name}" for kernel in kernels),
        *(f".text.{kernel.name}" for kernel in kernels),
        *([_RESERVED_SHARED] if kernel_layout(arch).shared_base else []),
        *(f".nv.shared.{kernel.name}" for kernel in kernels),
    ]


def _symbols(kernels: Sequence[Kernel], codes: Sequence[bytes], index: dict[str, int]) -> list[Symbol]:
    """Build the symbol table, with the local symbols first, as ELF requires, and the kernels last."""
    symbols = [Symbol("")]
    symbols += (
        Symbol(name, info=elf.STT_SECTION, section=number)
        for name, number in index.items()
        if name.startswith((".text.", ".nv.constant", ".nv.shared.", ".note.")) and name != _RESERVED_SHARED
    )
    symbols += (
        Symbol(name, info=elf.STT_OBJECT, section=index[_CONSTANTS], value=offset, size=size)
        for name, offset, size in kernels[0].constants
    )
    if _RESERVED_SHARED in index:
        symbols.append(Symbol(".nv.reservedSmem.offset0", info=elf.STB_WEAK | elf.STT_OBJECT, size=4))
        alias = Symbol("__nv_reservedSMEM_offset_0_alias", info=elf.STB_WEAK, other=_STO_RESERVED_SHARED)
        symbols.append(alias._replace(section=index[_RESERVED_SHARED]))
    entry = Symbol("", info=elf.STB_GLOBAL | elf.STT_FUNC, other=elf.STO_CUDA_ENTRY)
    for kernel, code in zip(kernels, codes, strict=True):
        symbols.append(entry._replace(name=kernel.name, section=index[f".text.{kernel.name}"], size=len(code)))
    return symbols


def _kernel_sections(
    kernel: Kernel, code: bytes, registers: int, index: dict[str, int], symbol: dict[str, int]
) -> list[Section]:
    facts, layout, name = conventions(kernel.arch), kernel_layout(kernel.arch), kernel.name
    barriers = barrier_count(kernel)
    attributes = _attributes(kernel, code, symbol[f".nv.constant0.{name}"])
    if facts.abi == NEW_ABI and barriers:
        attributes.append(Attribute(Code.NUM_BARRIERS, BYTE, barriers))
    text = Section(
        f".text.{name}",
        type=elf.SHT_PROGBITS,
        flags=elf.SHF_ALLOC | elf.SHF_EXECINSTR | (barriers << BARRIERS_SHIFT if facts.abi == OLD_ABI else 0),
        link=_SYMBOLS,
        info=symbol[name] | (registers << REGISTERS_SHIFT if facts.registers_in_section_header else 0),
        alignment=CODE_ALIGNMENT,
    )
    owned = Section("", flags=elf.SHF_INFO_LINK, info=index[text.name], alignment=4)
    info = owned._replace(name=f".nv.info.{name}", type=SHT_NV_INFO, link=_SYMBOLS)
    bank = owned._replace(name=f".nv.constant0.{name}", type=elf.SHT_PROGBITS, flags=owned.flags | elf.SHF_ALLOC)
    shared = bank._replace(name=f".nv.shared.{name}", type=elf.SHT_NOBITS, flags=bank.flags | elf.SHF_WRITE)
    return [
        text.holding(code),
        info.holding(pack_attributes(attributes) + bytes.fromhex("".join(facts.fixed_attributes))),
        bank.holding(bytes(layout.parameter_base + _parameter_bytes(kernel))),
        shared._replace(size=layout.shared_base + round_up(kernel.shared_bytes, 16), alignment=16),
    ]


def _parameter_bytes(kernel: Kernel) -> int:
    return max((parameter.offset + parameter.size for parameter in kernel.parameters), default=0)


def _attributes(kernel: Kernel, code: bytes, bank_symbol: int) -> list[Attribute]:
    facts = conventions(kernel.arch)
    attributes = [sized(Code.CUDA_API_VERSION, _CUDA_VERSION[facts.abi])]
    if size := _parameter_bytes(kernel):
        attributes.append(sized(Code.PARAM_CBANK, bank_symbol, size << 16 | kernel_layout(kernel.arch).parameter_base))
        attributes.append(Attribute(Code.CBANK_PARAM_SIZE, HALF, size))
    for ordinal, (_, offset, size) in reversed(list(enumerate(kernel.parameters))):
        attributes.append(sized(Code.KPARAM_INFO, 0, offset << 16 | ordinal, size << 18 | _PARAMETER_IN_CONSTANT_BANK))
    attributes.append(Attribute(Code.MAXREG_COUNT, HALF, kernel_limits(kernel.arch).registers))
    if exits := exit_offsets(kernel, code):
        attributes.append(sized(Code.EXIT_INSTR_OFFSETS, *exits))
    if facts.declares_ctaid_z and _reads_ctaid_z(kernel):
        attributes.append(Attribute(Code.CTAIDZ_USED, FLAG))
    if kernel.max_threads:
        attributes.append(sized(Code.MAX_THREADS, kernel.max_threads, 1, 1))
    return attributes


def _reads_ctaid_z(kernel: Kernel) -> bool:
    reads = (kernel.instructions[index] for index in with_opcode(kernel.instructions, "S2R", "S2UR"))
    return any(each.operands[-1].pattern.upper() == "SR_CTAID.Z" for each in reads)


def _new_abi_sections(arch: Arch, index: dict[str, int]) -> list[Section]:
    """Build .nv.compat and the notes that name the tool and the target, without which the driver refuses ABI 8."""
    strings, offset = elf.string_table(["sassbench", __version__, f"-arch {arch}"])
    tool = struct.pack("<6I", 2, 0, offset["sassbench"], offset[__version__], 0, offset[f"-arch {arch}"]) + strings
    target = struct.pack("<HHI", 2, arch.number, _CUDA_VERSION[NEW_ABI])
    tool_note = Section(".note.nv.tkinfo", type=elf.SHT_NOTE, flags=0x200_0000, alignment=4)
    target_note = tool_note._replace(name=".note.nv.cuinfo", flags=0x100_0000 | elf.SHF_INFO_LINK)
    return [
        tool_note.holding(_note(2000, tool)),
        target_note._replace(link=index[tool_note.name], info=index[".nv.compat"]).holding(_note(1000, target)),
        Section(".nv.compat", type=SHT_NV_COMPAT, alignment=4).holding(bytes.fromhex(conventions(arch).compatibility)),
    ]


def _note(kind: int, content: bytes) -> bytes:
    owner, padded = b"NVIDIA Corp\0", content.ljust(round_up(len(content), 4), b"\0")
    return struct.pack("<III", len(owner), len(padded), kind) + owner + padded
