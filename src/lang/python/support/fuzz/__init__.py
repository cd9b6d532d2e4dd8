"""Lists, searches and replays calls of a Python target. `src/agent/fuzz/script/` has the formats."""
