"""Removes the modules in the working folder that the standard library also has.

An installed backport is never imported, since the standard library comes first. On PYTHONPATH it
would come before that.
"""

import shutil
import sys
from pathlib import Path

for path in Path().iterdir():
    if path.name.removesuffix(".py") not in sys.stdlib_module_names:
        continue
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
