"""Lists and calls the functions of a Python target.

`src/lang/script/fuzz/` defines the formats.
"""
