"""What the conversion scripts share: their arguments, downloads, and writing the folder layout."""

import argparse
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from hyperrec.errors import HyperrecError, extra


def parser(description: str | None, local: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("--out", type=Path, required=True, help="a new folder")
    arguments.add_argument("--source", type=Path, help=f"{local}, in place of a download")
    return arguments


def download(url: str, checksum: str | None, folder: str) -> Path:
    """Fetch a file into the user's cache, once. With no checksum, pooch prints the one it found."""
    with extra("datasets", ", or pass a local copy with --source"):
        import pooch

    cache = pooch.os_cache("hyperrec") / folder
    try:
        return Path(pooch.retrieve(url, checksum, url.rpartition("/")[2], cache))
    except (OSError, ValueError) as error:
        raise HyperrecError(
            f"cannot download {url} ({error}); pass a local copy with --source"
        ) from None


def require_new(*folders: Path) -> None:
    for folder in folders:
        if folder.exists() and any(folder.iterdir()):
            raise HyperrecError(f"{folder} is not empty; choose a new folder")


def write(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        print(f"{folder / name}.csv: {len(table):,} rows")


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except (HyperrecError, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: {' '.join(str(error).split())}")
