"""The recipes of docs/cookbook.md, and the README's gallery of what they draw."""

import os
import re
import subprocess

from support.programs import BUILD, ROOT, TIMEOUT_S, environment

PAGE = (ROOT / "docs/cookbook.md").read_text()
INTRODUCTION, *SECTIONS = re.split(r"^### (.*)\n", PAGE, flags=re.MULTILINE)
RECIPES = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
GALLERY_FOLDER = ROOT / "docs/images/gallery"


def blocks(text, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))


def run_recipe(title, daemon, folder):
    """As a reader would. Returns what it printed."""
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", blocks(RECIPES[title], "sh")],
        cwd=folder,
        env=environment(PATH=f"{BUILD}:{os.environ['PATH']}", ROWPIPE_ADDRESS=daemon.address),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def gallery():
    """The title of the recipe that each picture links to, by the picture's name, which is also the recipe's for it."""
    titles = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"): title for title in RECIPES}
    link = r"\[!\[[^]]*\]\(docs/images/gallery/(.*?)\).*?\]\(docs/cookbook.md#(.*?)\)"
    return {name: titles[anchor] for name, anchor in re.findall(link, (ROOT / "README.md").read_text())}
