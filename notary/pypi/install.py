"""Installs into the virtual environment "venv", as pip would. Its argument is a task, in JSON.

A task either names wheels that lie unpacked in "unpacked", or describes the build of a source distribution.
"""

import contextlib
import csv
import glob
import json
import os
import re
import shutil
import sys
import sysconfig
from typing import Any

# This is a script to the shell and a string to Python. It finds Python beside the script, so the folder can be moved.
SHEBANG = b"""#!/bin/sh\n'''exec' "${0%/*}/python" "$0" "$@"\n' '''\n"""

LAUNCHER = """import sys
from {module} import {top}
if __name__ == "__main__":
    sys.exit({function}())
"""

CALL_HOOK = """import importlib, json, os, sys
name, folders, hook, arguments, answer = json.loads(sys.argv.pop())
sys.path[:0] = map(os.path.abspath, folders or [])
module, _, attributes = name.partition(":")
backend = importlib.import_module(module)
for attribute in filter(None, attributes.split(".")):
    backend = getattr(backend, attribute)
result = getattr(backend, hook, lambda: [])(*arguments)
with open(answer, "w") as file:
    json.dump(result, file)
"""


def normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def write(path: str, content: bytes, mode: int = 0o644) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "wb") as file:
        file.write(content)
    os.chmod(path, mode)


def read_lines(path: str) -> list[str]:
    if not os.path.exists(path):
        return []
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read().split("\n")


def move(source: str, target: str) -> None:
    """Merges a folder into another, with as few renames as it can."""
    if os.path.isdir(source) and os.path.isdir(target):
        for name in os.listdir(source):
            move(f"{source}/{name}", f"{target}/{name}")
        os.rmdir(source)
    else:
        os.replace(source, target)


def entry_points(info: str) -> dict[str, str]:
    found, section = {}, ""
    for line in map(str.strip, read_lines(f"{info}/entry_points.txt")):
        name, _, value = map(str.strip, line.partition("="))
        if line.startswith("["):
            section = line.strip("[]")
        elif (
            section in ("console_scripts", "gui_scripts")
            and value
            and line[0] != "#"
            and "/" not in name
        ):
            found[name] = value
    return found


class Environment:
    """A virtual environment that does not see the system's packages, and holds no path to itself."""

    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(root)
        self.bin = f"{self.root}/bin"
        self.site = sysconfig.get_path("purelib", "posix_prefix", {"base": self.root})
        os.makedirs(self.bin, exist_ok=True)
        os.makedirs(self.site, exist_ok=True)

    def add_python(self) -> None:
        """Comes after the wheels, so that none replaces these files."""
        python = os.path.realpath(sys.executable)
        settings = f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n"
        write(f"{self.root}/pyvenv.cfg", settings.encode())
        for name in ("python", "python3"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self.bin}/{name}")
            os.symlink(python, f"{self.bin}/{name}")

    def add_wheel(self, folder: str) -> list[str]:
        """Moves an unpacked wheel in, and returns its commands."""
        (info,) = glob.glob(f"{folder}/*.dist-info")
        name = os.path.basename(info)
        targets = {
            "purelib": self.site,
            "platlib": self.site,
            "scripts": self.bin,
            "data": self.root,
            "headers": f"{self.root}/include/{name.partition('-')[0]}",
        }
        write(f"{info}/INSTALLER", b"mcpgate\n")
        installed: list[str] = []
        commands: list[str] = []
        for data in glob.glob(f"{folder}/*.data"):
            for kind in os.listdir(data):
                if kind == "scripts":
                    commands += filter(None, map(prepare_script, glob.glob(f"{data}/scripts/*")))
                installed += self.add_folder(f"{data}/{kind}", targets[kind])
            os.rmdir(data)
        installed += self.add_folder(folder, self.site)

        info = f"{self.site}/{name}"
        for command, value in entry_points(info).items():
            module, _, function = map(str.strip, value.partition("[")[0].partition(":"))
            launcher = LAUNCHER.format(
                module=module, top=function.partition(".")[0], function=function
            )
            write(f"{self.bin}/{command}", SHEBANG + launcher.encode(), 0o755)
            installed.append(os.path.relpath(f"{self.bin}/{command}", self.site))
            commands.append(command)
        # The wheel's own RECORD may leave files out, so it only supplies the hashes.
        rows = {row[0]: row for row in csv.reader(read_lines(f"{info}/RECORD")) if row}
        with open(f"{info}/RECORD", "w", encoding="utf-8", newline="") as record:
            csv.writer(record).writerows(
                rows.get(path, [path, "", ""]) for path in sorted(installed)
            )
        return commands

    def add_folder(self, folder: str, target: str) -> list[str]:
        """Returns the files' paths as RECORD has them."""
        paths = []
        for parent, _, names in os.walk(folder):
            prefix = os.path.relpath(target + parent[len(folder) :], self.site)
            paths += [name if prefix == "." else f"{prefix}/{name}" for name in names]
        os.makedirs(target, exist_ok=True)
        move(folder, target)
        return paths


def prepare_script(path: str) -> str:
    """Returns the script's name if it is a program for this system."""
    with open(path, "rb") as file:
        start = file.readline(1024)
        if start.startswith(b"#!python"):
            write(path, SHEBANG + file.read())
    os.chmod(path, 0o755)
    return os.path.basename(path) if start.startswith((b"#!", b"\x7fELF")) else ""


def install(root: str, unpacked: str, wheels: list[str]) -> Environment:
    environment = Environment(root)
    for name in wheels:
        environment.add_wheel(f"{unpacked}/{name}")
    environment.add_python()
    shutil.rmtree(unpacked, ignore_errors=True)
    return environment


def terms(requirement: str) -> frozenset[str]:
    """Is the same however a build backend spells the requirement."""
    separated = re.sub(r"^\s*[\w.-]+", r"\g<0>,", requirement)
    parts = re.split(r"[,;()\[\]]|\sand\s", separated)
    return frozenset(filter(None, (normalize(re.sub(r"""[\s'"]""", "", part)) for part in parts)))


def refuse_undeclared(what: str, names: list[str]) -> None:
    if names:
        sys.exit(
            f"The build {what} that the source distribution does not declare: {', '.join(names)}"
        )


def build(folder: str, task: dict[str, Any]) -> None:
    """Builds a wheel as PEP 517 says, installs it, and fails if it needs more than the notary could know."""
    import subprocess
    import zipfile

    tools = install(f"{folder}/venv", f"{folder}/unpacked", task["wheels"])
    archive = f"{folder}/archive"
    with open(archive, "rb") as file:
        shutil.unpack_archive(
            archive, f"{folder}/source", "zip" if file.read(2) == b"PK" else "gztar"
        )
    sources = os.listdir(f"{folder}/source")
    if len(sources) != 1:
        sys.exit("The source distribution does not have one top folder.")

    def call(hook: str, *arguments: str) -> str:
        request = [task["backend"], task["backendPath"], hook, arguments, f"{folder}/answer"]
        with open(f"{folder}/log", "w+b") as log:
            ended = subprocess.run(
                [f"{tools.bin}/python", "-IBc", CALL_HOOK, json.dumps(request)],
                cwd=f"{folder}/source/{sources[0]}",
                env={**os.environ, "PATH": f"{tools.bin}:{os.environ['PATH']}"},
                stdout=log,
                stderr=log,
                check=False,
            )
            if ended.returncode:
                log.seek(max(0, os.path.getsize(log.name) - 4000))
                sys.exit(log.read().decode(errors="replace") + f"The build failed in {hook}.")
        return "".join(read_lines(f"{folder}/answer"))

    planned = set(map(terms, task["buildRequires"])) | {
        frozenset([name]) for name in task["wheels"]
    }
    wanted = json.loads(call("get_requires_for_build_wheel"))
    # flit lists the package's extras too, which no build gets.
    wanted = [
        r for r in wanted if not re.search(r"""(;|\band)\s*extra\s*==\s*['"][\w.-]+['"]\s*$""", r)
    ]
    refuse_undeclared("needs packages", [r for r in wanted if terms(r) not in planned])

    os.mkdir(f"{folder}/dist")
    with zipfile.ZipFile(
        f"{folder}/dist/" + json.loads(call("build_wheel", f"{folder}/dist"))
    ) as wheel:
        for entry in wheel.infolist():
            path = wheel.extract(entry, f"{folder}/wheel")
            if entry.external_attr >> 16 & 0o111:
                os.chmod(path, 0o755)
    (metadata,) = glob.glob(f"{folder}/wheel/*.dist-info/METADATA")
    headers = "\n".join(read_lines(metadata)).partition("\n\n")[0]
    requires = re.findall(r"(?im)^Requires-Dist:\s*(.*)", re.sub(r"\n[ \t]", " ", headers))
    environment = Environment("venv")
    commands = environment.add_wheel(f"{folder}/wheel")
    environment.add_python()
    shutil.rmtree(folder, ignore_errors=True)

    if "requires" in task:
        declared = set(map(terms, task["requires"]))
        refuse_undeclared("gave dependencies", [r for r in requires if terms(r) not in declared])
    if "commands" in task:
        refuse_undeclared(
            "gave commands", [name for name in commands if name not in task["commands"]]
        )


given = json.loads(sys.argv[1])
if "folder" in given:
    build(os.path.abspath(given["folder"]), given)
else:
    install("venv", "unpacked", given["wheels"])
