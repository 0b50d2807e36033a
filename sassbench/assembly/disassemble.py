"""Turn compiled code into a listing that can be edited and assembled again."""

from sassbench.arch import ArchLike, as_arch
from sassbench.cubin.binary import Binary
from sassbench.cubin.content import Content
from sassbench.files import Source
from sassbench.sass.listing import format_kernels


def disassemble(cubin: Source, *, arch: ArchLike | None = None, kernel: str | None = None) -> str:
    """List the kernels of compiled code in the native dialect, with control codes and labels.

    cubin: a cubin, a fat binary, an object file, a library or an executable, as bytes or a path.
    arch: needed if the file has code for several architectures.
    kernel: only the kernels of this mangled, demangled or plain name or, if there are none, those that contain it.

    `assemble(listing, into=cubin)` gives the same bytes back. Raises InputError if the file holds no such code.
    """
    binary = Binary(Content(cubin))
    if not (found := binary.find(None if arch is None else as_arch(arch), kernel)):
        raise binary.no_code()
    return format_kernels(list(binary.kernels(found)))
