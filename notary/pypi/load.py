"""Runs an installed package's start-up files, or imports its top-level modules.

The arguments are "pth" or "import", and the package's name. Python must be started with -S.
"""

import atexit
import contextlib
import csv
import glob
import importlib.machinery
import os
import re
import site
import sys
import threading
import time

# Wheels ship these by mistake, and they need what only their authors have installed.
STRAYS = ("test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks")


def normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed_files(package: str) -> list[str]:
    for record in glob.glob("venv/lib/*/site-packages/*.dist-info/RECORD"):
        name = record.split("/")[-2].removesuffix(".dist-info").rpartition("-")[0]
        if normalize(name) == package:
            with open(record, encoding="utf-8", newline="") as file:
                return [row[0] for row in csv.reader(file)]
    sys.exit(f"{package} is not installed.")


def start_alone(files: list[str]) -> None:
    """Starts as Python does, but without the start-up files of other packages."""
    listdir = os.listdir

    def own_only(folder: str) -> list[str]:
        return [
            name
            for name in listdir(folder)
            if name in files or not name.endswith((".pth", ".start"))
        ]

    os.listdir = own_only  # type: ignore[assignment]
    if not any(name.startswith("sitecustomize") for name in files):
        site.execsitecustomize = lambda: None
    site.main()
    os.listdir = listdir


def top_level_modules(files: list[str]) -> list[str]:
    """Looks inside a namespace package, such as google, for the packages that are this one's."""
    suffixes = sorted(importlib.machinery.all_suffixes(), key=len, reverse=True)
    modules = set()
    for name in files:
        parts = tuple(
            next((name.removesuffix(s) for s in suffixes if name.endswith(s)), "").split("/")
        )
        if all(re.fullmatch(r"\w+", part) for part in parts) and parts[-1] not in (
            "__main__",
            "setup",
        ):
            modules.add(parts)
    packages = {parts[:-1] for parts in modules if parts[-1] == "__init__" and len(parts) > 1}
    found = {
        parts for parts in packages if not any(parts[:i] in packages for i in range(len(parts)))
    }
    found |= {parts for parts in modules if len(parts) == 1} - {("__init__",)}
    if all(parts[0] in STRAYS for parts in found):  # then its folders have no __init__.py
        found |= modules
    # A private module may count on its package to have been imported first.
    return sorted(map(".".join, found), key=lambda name: (not name[0].isalpha(), name))


def import_all(modules: list[str], package: str) -> bool:
    """Beside a module that is named for the package, the others may need its extras."""
    main = [name for name in modules if normalize(name) == package]
    succeeded = True
    for name in modules:
        try:
            importlib.import_module(name)
        except BaseException as error:  # noqa: BLE001
            if not isinstance(error, SystemExit) or error.code:
                sys.excepthook(type(error), error, error.__traceback__)
                optional = isinstance(error, ImportError) and main and name not in main
                if not optional and name.partition(".")[0] not in STRAYS:
                    succeeded = False
    return succeeded


def finish(succeeded: bool) -> None:
    """Work that was started gets time to be observed, but an endless thread must not cause a timeout."""
    deadline = time.monotonic() + 2
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            with contextlib.suppress(
                RuntimeError, AssertionError
            ):  # one that C code started cannot be joined
                thread.join(max(0, deadline - time.monotonic()))
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0 if succeeded else 1)


task, package = sys.argv[1:]
own = installed_files(package)
del sys.argv[1:]
if task == "pth":
    start_alone(own)
    finish(succeeded=True)
site.main()
finish(import_all(top_level_modules(own), package))
