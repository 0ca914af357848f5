"""Freeze the interface of the installed release, for tests/released to hold it."""

import inspect
import json
from pathlib import Path

import pandas as pd
from support import structured

import sklearn_rpca


def callables(owner, prefix=""):
    """Yield each public function, class and method of ours, with its dotted path."""
    for name in getattr(owner, "__all__", dir(owner)):
        member = getattr(owner, name)
        if inspect.ismodule(member):
            yield from callables(member, f"{name}.")
        elif name[0] != "_" and callable(member) and "rpca" in member.__module__:
            yield prefix + name, member
            if inspect.isclass(member):
                yield from callables(member, f"{prefix}{name}.")


def parameters(function):
    listed = {"positional": [], "keyword": []}
    for one in inspect.signature(function).parameters.values():
        kind = "positional" if one.kind < one.KEYWORD_ONLY else "keyword"
        listed[kind].append(str(one.replace(annotation=one.empty)))
    return listed


def attributes(cls):
    frame = pd.DataFrame(structured(300), columns=list("abcdef"))
    model = cls().fit(frame, frame.index % 2)
    return [name for name in dir(model) if name.endswith("_") and name[0] != "_"]


def section(entries):
    return ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in entries)


if __name__ == "__main__":
    found = sorted(callables(sklearn_rpca))
    classes = {one.__name__: one for name, one in found if "." not in name}
    signatures = section((name, parameters(one)) for name, one in found)
    fitted = section((name, attributes(one)) for name, one in sorted(classes.items()))
    version = sklearn_rpca.__version__.replace(".", "_")
    (Path(__file__).parent / "released" / f"interface_{version}.json").write_text(
        f'{{"signatures": {{\n{signatures}\n}},\n"attributes": {{\n{fitted}\n}}}}\n',
        encoding="utf-8",
    )
