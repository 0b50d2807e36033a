"""Forms that leave out unused carry results, so that `IADD3 R0, R1, R2, RZ` means the same on every architecture."""

from dataclasses import replace
from itertools import takewhile

from sassbench.sass.forms import Choice, Form
from sassbench.sass.instruction import CONSTANT_INDEX
from sassbench.sass.tokens import Tokens, position_of


def without_carries(form: Form, count: int) -> Form | None:
    """Return the form with its last `count` carry results fixed at PT and left unwritten, if it has that many."""
    carries = len(list(takewhile(lambda shape: shape in ("P", "UP"), form.shapes[1:])))
    if count > carries:
        return None
    dropped = range(1 + carries - count, 1 + carries)
    kept = [position for position in range(len(form.shapes)) if position not in dropped]

    def renumbered(tokens: Tokens) -> Tokens:
        return tuple(
            token if (at := position_of(token)) is None else f"{kept.index(at)}{token[1:]}" for token in tokens
        )

    return replace(
        form,
        shapes=tuple(form.shapes[position] for position in kept),
        base=form.base | sum(form.operand_fields[at][0].bits.put(CONSTANT_INDEX["P"]) for at in dropped),
        fields=tuple(field for position in kept for field in form.operand_fields[position]),
        choices=tuple(
            Choice(choice.bits, tuple((value, renumbered(tokens)) for value, tokens in choice.options))
            for choice in form.choices
        ),
        order=renumbered(form.order),
        reuse=tuple((kept.index(position), bit) for position, bit in form.reuse),
    )
