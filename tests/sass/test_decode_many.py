import random

import pytest

from sassbench.arch import as_arch
from sassbench.cubin.code import words_in
from sassbench.cubin.image import open_cubin
from sassbench.sass.decode import decode_word
from sassbench.sass.decode_many import decode_words
from tests.cubin.compilers import cuda13


@pytest.mark.parametrize("arch", ["75", "86", "90", "120"])
def test_templates_decode_as_single_words_do(arch):
    numbers, target = random.Random(0), as_arch(arch)
    words = [word for code in open_cubin(cuda13(arch)).code.values() for word in words_in(code.section.data)]
    words += [word ^ 1 << numbers.randrange(128) ^ 1 << numbers.randrange(12, 64) for word in words * 10]
    expected = [decode_word(word, target, 16 * index) for index, word in enumerate(words)]
    assert decode_words(words, target) == expected
    assert 0 < sum(each.is_raw for each in expected) < len(expected)
