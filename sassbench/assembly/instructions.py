"""Encode and decode single instructions."""

from sassbench.arch import ArchLike, as_arch
from sassbench.errors import InputError
from sassbench.sass.decode import decode_word
from sassbench.sass.encode import encode_word
from sassbench.sass.instruction import WORD_BYTES
from sassbench.sass.syntax import format_instruction, parse_instruction


def encode(text: str, arch: ArchLike, *, address: int = 0) -> bytes:
    """Encode one instruction, written in nvdisasm's spelling, as 16 bytes. Raises AsmError.

    With no control prefix it stalls for 15 cycles and yields (11 and no yield if it has .reuse). A branch's target is
    an address, and the instruction itself is at `address`. On sm_80 to sm_89, a global access that names no
    descriptor takes UR4.
    """
    word = encode_word(parse_instruction(text), as_arch(arch), _checked(address))
    return word.to_bytes(WORD_BYTES, "little")


def decode(code: bytes, arch: ArchLike, *, address: int = 0) -> str:
    """Decode 16 bytes into a line, with its control prefix, that `encode` turns back into them. It may be `.raw`."""
    if len(code) != WORD_BYTES:
        raise InputError(f"an instruction is {WORD_BYTES} bytes, not {len(code)}")
    return format_instruction(decode_word(int.from_bytes(code, "little"), as_arch(arch), _checked(address)))


def _checked(address: int) -> int:
    if address < 0 or address % WORD_BYTES:
        raise InputError(f"an instruction's address is 0 or a positive multiple of {WORD_BYTES}, not {address}")
    return address
