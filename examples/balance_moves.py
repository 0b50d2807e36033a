"""A pass that sends every second register move to the FMA pipe: `python balance_moves.py IN.cubin OUT.cubin`."""

import sys

from sassbench.editing import Editor, rewrite


def balance_moves(kernel: Editor) -> None:
    for block in kernel.blocks:
        moves = [line for line in block if line.mnemonic == "MOV" and line.operands[1].startswith("R")]
        for line in moves[1::2]:
            result, source = line.operands[:2]
            kernel.replace(line, f"{line.guard} IMAD.MOV.U32 {result}, RZ, RZ, {source}")


if __name__ == "__main__":
    rewrite(sys.argv[1], balance_moves, sys.argv[2])
