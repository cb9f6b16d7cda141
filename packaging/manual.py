#!/usr/bin/env python3
"""Makes a manual page from the docs, the example configuration and the programs' own help, so that it cannot drift.

usage: manual.py LOWDOWN RELEASE ROWPIPE ROWPIPED FOLDER/NAME.SECTION
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STYLE = ".nr HY 0\n.nh\n.ad l\n.tr -\\-\n"  # so that flags can be pasted: no hyphenation, and plain dashes

SUMMARIES = {
    "rowpipe.1": "apply a chain of operations to every row of an array",
    "rowpiped.ini.5": "the settings of rowpipe's daemon",
    "rowpipe-chains.7": "the operations that rowpipe applies to rows",
    "rowpipe-cookbook.7": "recipes for rowpipe",
    "rowpipe-tomography.7": "from a CT scan's projections to a volume and its picture",
    "rowpiped.8": "the daemon that runs rowpipe's jobs on a GPU or a CPU",
}


def output_of(*command: str, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def verbatim(text: str) -> str:
    return textwrap.indent(text, "    ") + "\n"


def as_list(table: re.Match[str]) -> str:
    """A terminal is too narrow for the docs' tables, so each row becomes a term and its description."""
    header, _, *rows = (
        [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in table[0].splitlines()
    )
    entries = [f"*{header[0]}*\n"] if header[0] else []
    for term, *cells in rows:
        if len(cells) > 1:
            cells = [f"*{name}:* {cell}" for name, cell in zip(header[1:], cells, strict=True) if cell]
        entries.append(f"{term}\n: " + "  \n  ".join(cells) + "\n")
    return "\n".join(entries)


def doc(name: str, title: str) -> str:
    """A page of the docs, under another title. Its headings move up a level, and its links become their words."""
    text = (ROOT / "docs" / name).read_text("utf-8").partition("\n")[2]
    text = re.sub(r"(?ms)^```\w*\n(.*?)^```\n", lambda block: verbatim(block[1]), text)
    text = re.sub(r"(?m)^!\[.*\n", "", text)
    text = re.sub(r"\[([^][]+)\]\([^) ]+\)", r"\1", text)
    text = re.sub(r"(?m)(^\|.*\n){3,}", as_list, text)
    text = re.sub(r"(?m)^## (.*)", lambda heading: f"# {heading[1].upper()}", text)
    return f"# {title}\n{text.replace('### ', '## ')}\n"


def commands(rowpipe: str) -> str:
    names = re.findall(r"(?m)^  (\w+)  ", output_of(rowpipe, "--help").partition("\nExample")[0])
    return "# COMMANDS\n\n" + "".join(f"## {name}\n\n{verbatim(output_of(rowpipe, name, '--help'))}" for name in names)


def body(page: str, rowpipe: str, rowpiped: str) -> str:
    match page:
        case "rowpipe.1":
            synopsis = "# SYNOPSIS\n\n**rowpipe** *COMMAND* [*ARGUMENT*]...\n\n"
            files = doc("files.md", "FILES") + doc("formats.md", "FILE FORMATS")
            return synopsis + doc("cli.md", "DESCRIPTION") + files + commands(rowpipe)
        case "rowpiped.8":
            options = "# OPTIONS\n\n" + verbatim(output_of(rowpiped, "--help"))
            service = doc("operations.md", "AS A SERVICE") + doc("http.md", "HTTP")
            return doc("configuration.md", "SYNOPSIS") + options + service
        case "rowpiped.ini.5":
            return settings()
        case "rowpipe-chains.7":
            details = doc("steps.md", "STEPS IN DETAIL") + doc("accuracy.md", "ACCURACY")
            return doc("chains.md", "DESCRIPTION") + details + doc("fits.md", "FITS")
        case "rowpipe-tomography.7":
            return doc("tomography.md", "DESCRIPTION")
        case _:
            return doc("cookbook.md", "DESCRIPTION")


def settings() -> str:
    """In the example, each paragraph is a comment followed by the settings that it describes."""
    text = re.sub(r"(?m)^\[\w+\]$", r"\g<0>\n", (ROOT / "config/rowpiped.ini").read_text("utf-8"))
    parts = ["# DESCRIPTION"]
    for paragraph in text.split("\n\n"):
        comment = " ".join(re.findall(r"(?m)^# (.*)", paragraph)).replace("_", r"\_")
        keys = ", ".join(f"`{key}`" for key in re.findall(r"(?m)^;(.*)", paragraph))
        parts.append(f"## {paragraph}" if paragraph.startswith("[") else f"{keys}\n: {comment}" if keys else comment)
    return "\n\n".join(parts) + "\n\n"


def main(lowdown: str, release: str, rowpipe: str, rowpiped: str, output: str) -> None:
    page = Path(output).name
    name, section = page.rsplit(".", 1)
    others = ", ".join("**{}**({})".format(*other.rsplit(".", 1)) for other in SUMMARIES if other != page)
    markdown = f"{body(page, rowpipe, rowpiped)}# SEE ALSO\n\n{others}\n"
    roff = output_of(lowdown, "-Tman", "--out-no-smarty", "--parse-no-super", "--parse-no-metadata", given=markdown)
    head = f'.TH {name.upper()} {section} "" "rowpipe {release}"\n{STYLE}.SH NAME\n{name} \\- {SUMMARIES[page]}\n'
    roff = roff.replace(r"\fC", r"\fB")  # a terminal has no typewriter font to set code apart with
    Path(output).write_text(head + roff, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
