"""Writes the reference for commands, chart values and CRDs from their sources. Run it after changing one."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
import yaml

from plimsoll_cli.main import app

HERE = Path(__file__).parent
CHART = HERE.parents[1] / "charts/plimsoll"
Row = tuple[str, str, str]


def table(headings: Row, rows: Iterable[Row]) -> str:
    def line(row: Row) -> str:
        cells = (" ".join(cell.split()).replace("|", r"\|") for cell in row)
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [headings, ("---", "---", "---"), *rows]))


def code(value: Any) -> str:
    if value in (None, "", [], {}, ()):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value, default=str)}`"


def public_commands(command: Any, words: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if hasattr(command, "commands"):
        for name, child in command.commands.items():
            if not child.hidden:
                yield from public_commands(child, (*words, name))
    else:
        yield " ".join(words), command


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "`plimsoll COMMAND --help` explains each flag. `train` needs `pip install '.[train]'`. Results go to "
        "standard output, and progress and errors to standard error. The exit code is 1 for an error and 2 "
        "for a misused flag."
    )
    rows = []
    for name, command in public_commands(typer.main.get_command(app)):
        options = [flag for param in command.params for flag in (*param.opts, *param.secondary_opts)]
        usage = " ".join([name, *(word.upper() for word in options if not word.startswith("-"))])
        flags = ", ".join(code(flag) for flag in options if flag.startswith("--"))
        rows.append((code(usage), command.help.split("\n\n")[0], flags))
    yield table(("Command", "What it does", "Flags"), rows)


def commented_values(text: str) -> Iterator[Row]:
    """Each key that has a comment above it or holds a value, by its dotted path."""
    path: list[str] = []
    comment: list[str] = []
    for line in text.splitlines():
        if line.lstrip().startswith("#"):
            comment.append(line.lstrip(" #"))
        elif key := re.fullmatch(r"( *)([\w./-]+):(.*)", line):
            path[len(key[1]) // 2 :] = [key[2]]
            if comment or key[3]:
                yield code(".".join(path)), code(yaml.safe_load(key[3])), " ".join(comment)
            comment = []


def values() -> Iterator[str]:
    yield "# Chart values"
    yield "Only `image.repository` is required. A key that the chart does not know is refused."
    yield table(("Value", "Default", "Meaning"), commented_values((CHART / "values.yaml").read_text()))


def described_fields(schema: dict[str, Any], path: str, seen: set[str]) -> Iterator[Row]:
    for name, field in schema.get("properties", {}).items():
        meaning = field.get("description", "")
        if meaning in seen:
            continue  # a nested group repeats its parent's fields
        if meaning:
            seen.add(meaning)
            yield code(path + name), code(field.get("default")), meaning
        if "items" in field:
            yield from described_fields(field["items"], f"{path}{name}[].", seen)
        else:
            yield from described_fields(field, f"{path}{name}.", seen)


def crds() -> Iterator[str]:
    yield "# Custom resources"
    for file in sorted((CHART / "crds").glob("*.yaml")):
        spec = yaml.safe_load(file.read_text())["spec"]
        version = spec["versions"][-1]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"## {spec['names']['kind']}"
        yield f"`{spec['group']}/{version['name']}`, scope {spec['scope']}. {schema['description'].strip()}"
        yield table(("Field", "Default", "Meaning"), described_fields(schema, "", set()))


def pages() -> dict[Path, str]:
    notice = "<!-- Written by generate.py. -->"
    return {
        HERE / f"{page.__name__}.md": "\n\n".join([notice, *page()]) + "\n"
        for page in (commands, values, crds)
    }


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text)
