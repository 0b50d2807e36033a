"""Forms: how one opcode, with operands of given shapes, is laid out in the word."""

import heapq
import re
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, combinations
from operator import or_

from sassbench.sass.fields import Bits, Field
from sassbench.sass.instruction import PLACEHOLDER
from sassbench.sass.tokens import Tokens

OPCODE_MASK = 0xFFF
GUARD_SHIFT = 12  # three bits of predicate, then one that negates it
GUARD_MASK = 0xF << GUARD_SHIFT
BODY_MASK = (1 << 105) - 1  # all but the control code and the reuse flags

# Modifiers may be written in any order, except for types: F2F.F64.F32 is not F2F.F32.F64.
_TYPE = re.compile(r"(?:B?F|TF|[SU]|U?E)[0-9]")


@dataclass(frozen=True)
class Choice:
    """Bits that only make sense together, and every value of them that is legal, with the tokens that it prints."""

    bits: Bits
    options: tuple[tuple[int, Tokens], ...]

    @cached_property
    def words(self) -> dict[Tokens, int]:
        """Map the tokens of each option, in upper case, to its bits in the word."""
        return {tuple(map(str.upper, tokens)): self.bits.put(value) for value, tokens in self.options}

    @cached_property
    def tokens(self) -> dict[int, Tokens]:
        return dict(self.options)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(chain.from_iterable(self.words))


@dataclass(frozen=True)
class Form:
    opcode: str
    shapes: tuple[str, ...]
    base: int  # the word with every field and choice at zero
    fields: tuple[Field, ...]  # for each operand in turn: its registers, then its numbers
    choices: tuple[Choice, ...]  # in printed order; no token is in two of them
    order: Tokens = ()  # the printed order, where the tokens of two choices interleave
    reuse: tuple[tuple[int, int], ...] = ()  # (operand, bit)
    guard: str = "P"
    lacks: tuple[str, ...] = ()  # the scoreboards, "read" or "write", that it cannot set

    def __str__(self) -> str:
        return f"{self.opcode} {','.join(self.shapes)}".rstrip()

    @cached_property
    def operand_fields(self) -> tuple[tuple[Field, ...], ...]:
        fields = iter(self.fields)
        return tuple(tuple(next(fields) for _ in PLACEHOLDER.findall(shape)) for shape in self.shapes)

    @cached_property
    def operand_masks(self) -> tuple[int, ...]:
        return tuple(sum(field.bits.mask for field in fields) for fields in self.operand_fields)

    @cached_property
    def field_mask(self) -> int:
        return reduce(or_, self.operand_masks, 0)

    @cached_property
    def twins(self) -> tuple[tuple[int, int], ...]:
        """Return the pairs of operands that print the same field twice, as in BAR.SYNC R8, R8."""
        pairs = combinations(enumerate(self.operand_masks), 2)
        return tuple((first, second) for (first, mask), (second, other) in pairs if mask & other)

    @cached_property
    def reuse_mask(self) -> int:
        return sum({1 << bit for _, bit in self.reuse})

    @cached_property
    def fixed_mask(self) -> int:
        chosen = sum(choice.bits.mask for choice in self.choices)
        return BODY_MASK & ~(GUARD_MASK | self.field_mask | self.reuse_mask | chosen)

    @cached_property
    def owners(self) -> dict[str, int]:
        """Map each upper-case token to the index of the choice that it belongs to."""
        return {token: index for index, choice in enumerate(self.choices) for token in choice.vocabulary}

    def share_out(self, tokens: Tokens) -> list[Tokens]:
        """Sort the tokens, in upper case, into one tuple for each choice, dropping those that belong to none."""
        shares: list[Tokens] = [()] * len(self.choices)
        for token in map(str.upper, tokens):
            if (owner := self.owners.get(token)) is not None:
                shares[owner] += (token,)
        return shares

    def word_for(self, tokens: Tokens) -> int | None:
        """Return the word that disassembles to these tokens, with its operand fields at zero, or None if none does."""
        shares = self.share_out(tokens)
        if sum(map(len, shares)) != len(tokens):
            return None
        word = self.base
        for choice, share in zip(self.choices, shares, strict=True):
            if (bits := choice.words.get(share)) is None:
                return None
            word |= bits
        types = list(filter(_TYPE.match, tokens))
        if len(types) > 1 and types != list(filter(_TYPE.match, self.tokens_in(word) or ())):
            return None
        return word

    def tokens_in(self, word: int) -> Tokens | None:
        """Return the tokens that the word's choices print, in order, or None if a choice has an illegal value."""
        try:
            shares = [choice.tokens[choice.bits.get(word)] for choice in self.choices]
        except KeyError:
            return None
        if not self.order:
            return tuple(chain.from_iterable(shares))
        return tuple(heapq.merge(*shares, key=lambda token: self.order.index(token) if token in self.order else -1))
