"""Fetches a package's published source with its ecosystem's own client."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from processes import output, say

from .packages import Package
from .syntax import Source, parts, text

FOUNDRY_TOML = '[profile.default]\nsrc = "{}"\n'


def fetch(package: Package, folder: Path) -> None:
    """Makes the folder whole or not at all, and keeps one that exists."""
    if folder.exists():
        return
    say(f"Fetching {package.published_as} {package.version}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch = Path(name)
        download = {"python": from_pypi, "rust": from_crates}.get(package.language, from_npm)
        unpacked = download(package, scratch)
        if package.language == "solidity":
            unpacked = as_foundry_project(package, unpacked, scratch / "project")
        unpacked.rename(folder)


def unpack(archive: Path) -> Path:
    folder = archive.parent / "unpacked"
    folder.mkdir()
    output(["tar", "-xzf", archive, "--strip-components=1", "--no-same-owner"], folder)
    return folder


def from_pypi(package: Package, scratch: Path) -> Path:
    name = package.published_as
    download = ["download", "--no-deps", "--no-binary", name, f"{name}=={package.version}"]
    output([sys.executable, "-m", "pip", *download], scratch)
    return unpack(next(scratch.glob("*.tar.gz")))


def from_npm(package: Package, scratch: Path) -> Path:
    output(
        ["npm", "pack", "--ignore-scripts", f"{package.published_as}@{package.version}"], scratch
    )
    return unpack(next(scratch.glob("*.tgz")))


def from_crates(package: Package, scratch: Path) -> Path:
    (scratch / "lib.rs").touch()
    (scratch / "Cargo.toml").write_text(
        '[workspace]\n[package]\nname = "fetch"\nversion = "0.0.0"\n[lib]\npath = "lib.rs"\n'
        f'[dependencies]\n{package.published_as} = "={package.version}"\n'
    )
    output(["cargo", "vendor", "--respect-source-config"], scratch)
    crate = scratch / "vendor" / package.published_as
    (crate / ".cargo-checksum.json").unlink()
    return crate


def as_foundry_project(package: Package, unpacked: Path, project: Path) -> Path:
    """Keeps the chosen contracts and what they import, so that a build is short."""
    wanted = [path for glob in package.sources for path in unpacked.glob(glob)]
    while wanted:
        path = wanted.pop()
        copy = project / path.relative_to(unpacked)
        if copy.exists():
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        for node in parts(Source("solidity", path.name, path.read_bytes()).root):
            if node.type == "import_directive" and (name := node.child_by_field_name("source")):
                wanted.append(Path(os.path.normpath(path.parent / text(name)[1:-1])))
    for path in [*unpacked.glob("LICENSE*"), *unpacked.glob("README*")]:
        shutil.copy(path, project)
    (project / "foundry.toml").write_text(FOUNDRY_TOML.format(package.sources[0].split("/")[0]))
    return project
