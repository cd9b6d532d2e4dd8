"""The characters, numbers and separators that inputs are made of."""

import re

INTEGERS = [0, 1, -1, 2, 255, 256, 1000, 2**31, -(2**31) - 1, 2**63, 2**64, 10**30, 10**100]
SEPARATORS = list(".,:-/= ")
FIELDS = ["0", "1", "2", "12", "-1", "2000"]
CHARACTERS = [chr(code) for code in range(32, 127)] + list("\n\t\r\0\x7féßİ²٣€\u0301\u2028中😀")


def own_separators(near_words: list[str]) -> list[str]:
    return [word for word in near_words if re.fullmatch(r"\W{1,2}", word)] or SEPARATORS
