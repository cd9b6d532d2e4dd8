"""The packages that are changed. Each has a list of public calls in `calls/`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Package:
    name: str
    language: str
    published_as: str
    version: str
    # Globs of the files that may be changed. Of a Solidity package, only these and their imports are kept.
    sources: tuple[str, ...]


@dataclass(frozen=True)
class PackageSet:
    changes_of_each_kind: int
    packages: tuple[Package, ...]


DEV = (
    Package("webcolors", "python", "webcolors", "26.12.0", ("src/webcolors/*.py",)),
    Package("ini", "node", "ini", "4.1.3", ("lib/*.js",)),
    Package("strsim", "rust", "strsim", "0.11.1", ("src/*.rs",)),
    Package(
        "prb-contracts",
        "solidity",
        "@prb/contracts",
        "5.0.6",
        ("src/token/erc20/ERC20GodMode.sol", "src/token/erc20/NonCompliantERC20.sol"),
    ),
)
SETS = {"dev": PackageSet(5, DEV)}
