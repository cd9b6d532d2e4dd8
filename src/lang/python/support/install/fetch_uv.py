"""Fetches uv's wheel from the user's indexes, and unpacks the program. It needs no pip.

Usage: fetch_uv.py VERSION OUTPUT PLACE...
Each place is a page of links, a folder or a file, as an address or a path.
"""

from __future__ import annotations

import hashlib
import html
import io
import platform
import re
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import Request, urlopen


def read(address: str, accepted: str = "*/*") -> bytes:
    with urlopen(Request(address, headers={"Accept": accepted})) as answer:
        content: bytes = answer.read()
    return content


def links(place: str) -> list[str]:
    if place.startswith("/"):
        if Path(place).is_dir():
            return [path.as_uri() for path in Path(place).iterdir()]
        place = Path(place).as_uri()
    if place.endswith(".whl"):
        return [place]
    page = read(place, "text/html").decode(errors="replace")
    return [
        urljoin(place, html.unescape(one)) for one in re.findall(r"""href=["']([^"']+)""", page)
    ]


def main() -> None:
    version, output, *places = sys.argv[1:]
    system = "manylinux" if platform.libc_ver()[0] == "glibc" else "musllinux"
    wanted = rf"/uv-{re.escape(version)}-py3-none-.*{system}\w*_{platform.machine()}\b.*whl$"
    for place in places:
        try:
            found = [one for one in links(place) if re.search(wanted, unquote(urlsplit(one).path))]
        except OSError as error:
            print(f"{place}: {error}", file=sys.stderr)
            continue
        for link in found:
            address, _, digest = link.partition("#sha256=")
            wheel = read(address)
            if digest and hashlib.sha256(wheel).hexdigest() != digest:
                sys.exit(f"{address} does not have the hash that the index gives")
            program = zipfile.ZipFile(io.BytesIO(wheel)).read(f"uv-{version}.data/scripts/uv")
            Path(output).write_bytes(program)
            Path(output).chmod(0o755)
            return
    sys.exit(f"no index has a wheel of uv {version} for {platform.machine()}")


if __name__ == "__main__":
    main()
