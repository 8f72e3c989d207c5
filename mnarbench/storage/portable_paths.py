"""Absolute paths in stored JSON, rewritten so that they do not name the author's directories.

A path is stored relative to the file that holds it, as in `<./../..>/data/log.csv`. One that has
nothing but the root in common with that file is relative to the home directory, as in
`<~>/log.csv`, if it lies there.
"""

import os
import re
from functools import cache
from pathlib import Path

import msgspec

_PORTABLE_PREFIX = re.compile(rb'"<(~|\.(?:/\.\.)*)>(?:/|\\\\)')


def make_paths_portable(content: bytes, directory: Path) -> bytes:
    """Rewrite the absolute paths in the JSON `content` of a file in `directory`."""
    directory = directory.resolve()
    home = Path.home()
    bases = {}
    for depth, ancestor in enumerate([directory, *directory.parents][:-1]):
        if ancestor not in home.parents:  # The rest of the path could start with the user name.
            bases["." + "/.." * depth] = ancestor
    if home.name:
        bases["~"] = home
    for text, base in bases.items():
        content = content.replace(
            _encode_json_path_prefix(str(base)), _encode_json_path_prefix(f"<{text}>")
        )
    return content


def make_paths_absolute(content: bytes, directory: Path) -> bytes:
    """Undo `make_paths_portable` for the JSON `content` of a file that is now in `directory`."""

    @cache
    def resolve_base(text: bytes) -> bytes:
        base = directory.resolve() / Path(text.decode()).expanduser()
        return _encode_json_path_prefix(os.path.normpath(base).removesuffix(os.sep))

    return _PORTABLE_PREFIX.sub(lambda match: resolve_base(match[1]), content)


def _encode_json_path_prefix(text: str) -> bytes:
    # The bytes of a directory name that is not UTF-8 cannot be in stored JSON, and never match.
    valid_text = text.encode(errors="replace").decode()
    return msgspec.json.encode(valid_text + os.sep).removesuffix(b'"')
