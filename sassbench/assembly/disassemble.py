"""Turn a cubin into a listing that can be edited and assembled again."""

from sassbench.cubin.image import MAX_CUBIN_BYTES
from sassbench.cubin.read import read_kernels
from sassbench.errors import InputError
from sassbench.files import Source, content_of
from sassbench.sass.listing import format_kernels


def disassemble(cubin: Source) -> str:
    """List every kernel of a cubin, given as bytes or a path, in the native dialect with control codes and labels.

    `assemble(listing, into=cubin)` gives the same bytes back. Raises InputError if this is no cubin.
    """
    image, file = content_of(cubin, MAX_CUBIN_BYTES)
    if not (kernels := read_kernels(image, file)):
        reason = "its source has no kernel, or only templates that nothing uses"
        raise InputError(f"{file or 'the cubin'} holds no code: {reason}")
    return format_kernels(kernels)
