"""Lists, searches and replays calls of a Python target.

`src/lang/script/fuzz/` defines the formats.
"""
