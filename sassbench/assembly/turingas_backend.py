"""Have the real turingas assemble a native source, and make sure that the kernel still means the same."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sassbench.arch import Arch, known_archs
from sassbench.assembly.assemble import source_kernels
from sassbench.cubin.code import encode_kernel, register_count, words_in
from sassbench.cubin.image import open_cubin
from sassbench.errors import InputError
from sassbench.sass.control import CONTROL_SHIFT
from sassbench.sass.kernel import Kernel
from sassbench.sass.syntax import format_instruction
from sassbench.sass.turingas.write import format_turingas
from sassbench.toolchain import nvdisasm
from sassbench.toolchain.turingas import INSTALL_COMMAND, TuringasRefusal, is_installed, run_turingas

__all__ = ["TuringasBuild", "TuringasRefusal", "build_with_turingas", "require_turingas"]

# Before sm_80 an address has no descriptor and is 64 bits wide by .E alone. Later chips still take that form.
_DESCRIPTOR = re.compile(r"desc\[\w+\]|\.64(?=[]+])")
_READINGS: dict[tuple[Arch, int], str | None] = {}  # nvdisasm takes 0.4 s to start, and a probe's kernels are alike


class TuringasBuild(NamedTuple):
    source: str
    cubin: bytes
    kernel: Kernel
    respelled: tuple[int, ...]
    """The instructions whose bytes differ from the built-in assembler's, though nvdisasm reads them the same."""


def require_turingas(arch: Arch) -> None:
    supported = [each for each in known_archs() if each.facts("turingas")["writing"]["supported"]]
    if arch not in supported:
        raise InputError(f"turingas has no {arch}, only {', '.join(map(str, supported))}: use --backend sass")
    if not is_installed():
        raise InputError(f"turingas is not installed: use --backend sass, or install it with `{INSTALL_COMMAND}`")


def build_with_turingas(source: str, arch: Arch, file: str = "") -> TuringasBuild:
    """Assemble with turingas. Raises TuringasRefusal, AsmError for a bad source, or InputError without turingas."""
    require_turingas(arch)
    kernel, *others = source_kernels(source, arch, file=file)
    if others or not kernel.parameters or kernel.stack_bytes:
        raise TuringasRefusal("turingas takes one kernel a file, with at least one parameter and no stack")
    # turingas counts only the registers that are spelled out, so a line that never runs names a high one.
    text = format_turingas(kernel) + f"--:-:-:-:1  MOV R{max(register_count(kernel) - 3, 8)}, RZ;\n"
    image = run_turingas(text, arch, kernel.name)
    code = open_cubin(image).code[kernel.name]
    ours, theirs = list(words_in(encode_kernel(kernel))), list(words_in(code.section.data))
    respelled = tuple(index for index, word in enumerate(ours) if theirs[index : index + 1] != [word])
    if respelled:
        _require_same_meaning(kernel, [(index, ours[index], theirs[index]) for index in respelled])
    if code.registers < register_count(kernel):
        raise TuringasRefusal(f"turingas declares {code.registers} registers, and {register_count(kernel)} are needed")
    return TuringasBuild(text, image, kernel, respelled)


def _require_same_meaning(kernel: Kernel, differences: Sequence[tuple[int, int, int]]) -> None:
    arch = kernel.arch
    unread = sorted({word for _, *words in differences for word in words if (arch, word) not in _READINGS})
    if unread and nvdisasm.find_nvdisasm(arch):
        texts = nvdisasm.read_words(unread, arch)
        _READINGS.update({(arch, word): text for word, text in zip(unread, texts, strict=True)})
    for index, ours, theirs in differences:
        meant, got = _READINGS.get((arch, ours)), _READINGS.get((arch, theirs))
        same_control = ours >> CONTROL_SHIFT == theirs >> CONTROL_SHIFT
        if not (meant and got and _DESCRIPTOR.sub("", meant) == _DESCRIPTOR.sub("", got)):
            change = f"as `{got}`" if got else "with other bits than NVIDIA's compiler"
        elif not same_control:
            change = "with other control or reuse bits"
        else:
            continue
        line = format_instruction(kernel.instructions[index], with_control=False).removesuffix(" ;")
        raise TuringasRefusal(f"turingas encodes `{line}` {change}")
