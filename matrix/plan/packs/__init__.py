"""The abuse packs that come with matrix. A released one never changes: a better one gets the next number."""

from pathlib import Path


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*@*.yaml"))}
