"""Turn a whole file from nvdisasm or CuAssembler, which describes every ELF section, into its kernels' code.

Every line keeps its number. The sections of data and attributes become empty lines.
"""

import re

_SECTION = re.compile(r'[ \t]*\.section[ \t]+"?([^\s,"]*)')
_TARGET = re.compile(r"[ \t]*\.target[ \t]+sm_(\w+)")
_FLAG_NAMES = re.compile(r"[ \t]*\.headerflags.*?\bEF_CUDA_SM([0-9]+)\b")
_FLAG_BITS = re.compile(r"[ \t]*\.__elf_flags[ \t]+0x[0-9a-fA-F]*([0-9a-fA-F]{2})\b")
_REGISTERS = re.compile(r"[ \t]*\.sectioninfo.*SHI_REGISTERS=([0-9]+)")
_FUNCTION = re.compile(r"[ \t]*\.type[ \t]+([^\s,]+)[ \t]*,[ \t]*@function")
_ENTRY = re.compile(r"^[ \t]*\.other[ \t]+([^\s,]+)[ \t]*,.*STO_CUDA_ENTRY", re.MULTILINE)
_ELF_DIRECTIVE = re.compile(r"[ \t]*\.(?:__\w+|section\w+|align|global|weak|local|type|size|other)\b(?!:)")
_LABEL = re.compile(r"^[ \t]*([\w.$]+):", re.MULTILINE)
_BRANCH_TARGETS = re.compile(r'\(\*"BRANCH_TARGETS ([^"]*)"\*\)')
_SYMBOL = re.compile(r"32@(?:lo|hi)\((?:[^()]|\([^()]*\))*\)|`\(([\w.$]+)\)")
_ADDRESS = re.compile(r"/\*([0-9a-fA-F]{4,})\*/")
_CODE_PREFIX = ".text."


def code_sections(text: str) -> str:
    """Return the code sections as kernels of the native dialect."""
    entries = set(_ENTRY.findall(text))
    lines, kernel, arch = [], "", ""
    code_labels, labels = _code_labels(text), set[str]()
    for line in text.split("\n"):
        converted = ""
        if section := _SECTION.match(line):
            labels = code_labels[section[1]]
            kernel = section[1].removeprefix(_CODE_PREFIX) if section[1].startswith(_CODE_PREFIX) else ""
            if kernel:
                is_function = kernel in labels and kernel not in entries
                converted = f"{'.function' if is_function else '.kernel'} {kernel}"
        elif kernel:
            converted = _code_line(line, kernel, labels)
        elif not arch and (arch := _arch(line)):
            converted = f".arch sm_{arch}"
        lines.append(converted)
    return "\n".join(lines)


def _code_labels(text: str) -> dict[str, set[str]]:
    """Return the labels that each code section defines. Any other symbol is filled in by the loader."""
    sections = ((_SECTION.match(part), part) for part in re.split(r"(?m)^(?=[ \t]*\.section[ \t])", text))
    return {head[1]: set(_LABEL.findall(part)) for head, part in sections if head}


def _arch(line: str) -> str:
    if named := _TARGET.match(line):
        return named[1]
    if named := _FLAG_NAMES.match(line):
        return named[1] + "a" * ("EF_CUDA_ACCELERATORS" in line)
    bits = _FLAG_BITS.match(line)
    return str(int(bits[1], 16)) if bits else ""


def _code_line(line: str, kernel: str, labels: set[str]) -> str:
    if registers := _REGISTERS.match(line):
        return f".registers {registers[1]}"
    if function := _FUNCTION.match(line):
        return "" if function[1] == kernel else ".subroutine"
    if _ELF_DIRECTIVE.match(line) or line.strip() in (f"{kernel}:", f"{_CODE_PREFIX}{kernel}:"):
        return ""
    code, semicolon, rest = line.partition(";")
    if not semicolon or not ("`" in code or "32@" in code or "(*" in code):
        return line
    directives = [f".targets {targets} ;" for targets in _BRANCH_TARGETS.findall(code)]
    plain = _SYMBOL.sub(lambda symbol: symbol[0] if symbol[1] in labels or symbol[1] == kernel else "0x0", code)
    if plain != code and (address := _ADDRESS.search(code)):
        directives.append(f".anchor 0x{address[1]}, relocated ;")
    return " ".join([f"{plain};", *directives]) + rest
