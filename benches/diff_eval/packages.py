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


# These give the published figure. To keep it blind, work on the product with DEV alone.
MEASURED = (
    Package("isodate", "python", "isodate", "0.7.2", ("src/isodate/*.py",)),
    Package("texttable", "python", "texttable", "1.7.6", ("texttable.py",)),
    Package("ipaddr.js", "node", "ipaddr.js", "2.5.0", ("lib/*.js",)),
    Package("postcss-value-parser", "node", "postcss-value-parser", "4.2.0", ("lib/*.js",)),
    Package("humantime", "rust", "humantime", "2.1.0", ("src/*.rs",)),
    Package(
        "axelar-gmp-sdk",
        "solidity",
        "@axelar-network/axelar-gmp-sdk-solidity",
        "6.2.0",
        (
            "contracts/governance/Multisig.sol",
            "contracts/governance/InterchainMultisig.sol",
            "contracts/utils/Multicall.sol",
            "contracts/utils/Operators.sol",
            "contracts/utils/Roles.sol",
        ),
    ),
)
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
SETS = {"measured": PackageSet(10, MEASURED), "dev": PackageSet(5, DEV)}
