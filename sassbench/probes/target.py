"""Describe the target that a probe is built for, and turn templates into programs that can be launched."""

import hashlib
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sassbench import templating
from sassbench.analysis.hazards import Hazard, find_hazards
from sassbench.analysis.rules import Standard
from sassbench.arch import Arch
from sassbench.assembly.assemble import assemble_source
from sassbench.assembly.turingas_backend import TuringasRefusal, build_with_turingas, require_turingas
from sassbench.cubin.read import read_kernels
from sassbench.device.job import Binary, DeviceInfo
from sassbench.errors import InputError, SassbenchError
from sassbench.sass.kernel import Kernel
from sassbench.sass.tables import has_tables
from sassbench.toolchain import nvrtc

BACKENDS = ("auto", "sass", "turingas", "cuda", "opencl")
ENTRY = "probe"  # the name of the kernel in every template


class Skip(SassbenchError):
    """Raised while preparing or reading a point that this device or back end cannot give, with the reason."""


@dataclass(frozen=True)
class Program:
    """One kernel: the source that made it and the image that is loaded."""

    name: str
    suffix: str
    source: str
    image: bytes
    arch: Arch
    assembled: Kernel | None = None
    unsafe_on_purpose: bool = False

    @property
    def binary(self) -> Binary:
        return Binary(self.image, ENTRY)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.image).hexdigest()[:16]

    @cached_property
    def kernel(self) -> Kernel | None:
        """Return the assembled or compiled instructions, or None if there are no tables to decode them with."""
        if self.assembled or self.suffix != ".cu" or not has_tables(self.arch):
            return self.assembled
        return next(kernel for kernel in read_kernels(self.image) if kernel.name == ENTRY)

    @cached_property
    def hazards(self) -> list[Hazard]:
        """Return the kernel's hazards under the strict rules that apply to all generated code."""
        if not self.assembled or self.unsafe_on_purpose:
            return []
        return find_hazards(self.assembled, standard=Standard.REWRITE)


@dataclass(frozen=True)
class Target:
    """An architecture, a back end and a device: the real one, or a typical one where nothing is measured."""

    arch: Arch
    backend: str
    device: DeviceInfo
    measuring: bool = False
    programs: dict[bytes, Program] = field(default_factory=dict, compare=False)  # all that it has built, by image
    _by_source: dict[str, Program] = field(default_factory=dict, compare=False)
    folder: Path | None = None  # where a user's probe keeps its templates

    def for_probe(self, probe: object) -> "Target":
        """Return this target, looking for templates beside the module of a probe that is not ours."""
        module = sys.modules[type(probe).__module__]
        is_ours = module.__name__.startswith("sassbench.")
        return self if is_ours or not module.__file__ else replace(self, folder=Path(module.__file__).parent)

    def program(self, template: str, /, *, unsafe_on_purpose: bool = False, **variables: object) -> Program:
        """Render TEMPLATE.sass.j2, or its .cu.j2 or .cl.j2 twin, and build it. Equal sources build once.

        A program's hazards block its launch, unless it is `unsafe_on_purpose`.
        """
        suffix = {"cuda": ".cu", "opencl": ".cl"}.get(self.backend, ".sass")
        source = templating.render(f"{template}{suffix}.j2", self.template_variables | variables, self.folder)
        return self.from_source(source, template, suffix, unsafe_on_purpose=unsafe_on_purpose)

    def from_source(self, source: str, name: str, suffix: str = ".sass", *, unsafe_on_purpose: bool = False) -> Program:
        if source not in self._by_source:
            program = self._built(source, name, suffix, unsafe_on_purpose)
            self._by_source[source] = self.programs[program.image] = program
        return self._by_source[source]

    @cached_property
    def template_variables(self) -> dict[str, object]:
        """Return `arch`, and `macros`: its macro file, or that of its nearest predecessor that has one."""
        if self.backend == "opencl":
            return {}
        files = [f"macros/{ancestor}.sass.j2" for ancestor in self.arch.lineage()]
        return {"arch": self.arch, "macros": [name for name in files if (templating.TEMPLATE_DIR / name).exists()][-1]}

    def _built(self, source: str, name: str, suffix: str, unsafe: bool) -> Program:
        if suffix == ".cl":
            return Program(name, suffix, source, source.encode(), self.arch)
        if suffix == ".cu":
            return Program(name, suffix, source, nvrtc.compile_cuda(source, self.arch, name + suffix), self.arch)
        if self.backend == "turingas":
            try:
                built = build_with_turingas(source, self.arch, name + suffix)
            except TuringasRefusal as refusal:
                raise Skip(str(refusal)) from None
            return Program(name, suffix, built.source, built.cubin, self.arch, built.kernel, unsafe)
        (kernel,), cubin = assemble_source(source, self.arch, file=name + suffix)
        kept = replace(kernel, instructions=tuple(kernel.instructions))  # without its batches, to save memory
        return Program(name, suffix, source, cubin, self.arch, kept, unsafe)


def choose_backend(asked: str, arch: Arch) -> str:
    """Resolve "auto" to a back end, and check that the back end supports this architecture."""
    if asked not in BACKENDS:
        raise InputError(f"unknown back end '{asked}'; choose one of {', '.join(BACKENDS)}")
    backend = asked
    if asked == "auto":
        backend = arch.facts()["support"]["backend"] if has_tables(arch) else "cuda"
    if backend == "sass" and not has_tables(arch):
        raise InputError(f"there are no encoding tables for {arch}: use --backend cuda")
    if backend == "turingas":
        require_turingas(arch)
    if backend == "cuda":
        try:
            nvrtc.require_support(arch)
        except nvrtc.CompileError as error:
            raise InputError(str(error)) from None
    return backend


def typical_device(arch: Arch) -> DeviceInfo:
    """Return a typical device of this architecture, to plan with when there is no GPU to query."""
    facts = {name: value for name, value in arch.facts()["typical_device"].items() if name != "basis"}
    facts["is_integrated"] = arch.facts()["support"]["integrated"]
    return DeviceInfo(index=0, arch=arch.number, free_bytes=facts["memory_bytes"] * 19 // 20, **facts)
