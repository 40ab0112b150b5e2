"""The worker of the python kind."""

from __future__ import annotations

import builtins
import linecache
import os
import sys
from types import CoroutineType, ModuleType

import _errors
import _inspect
import _wire
import mcphost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from _wire import Object


class Tool:
    def __init__(self) -> None:
        self.module = ModuleType("tool")
        self.lines: list[str] = []
        self.network = False

    def load(self, program: Object) -> None:
        source = decode(program)
        self.lines, self.network = _errors.split_lines(source), program.get("network", False)
        # With these, pickle, dataclasses and traceback treat it as any other module.
        sys.modules["tool"], self.module.__file__ = self.module, _errors.FILENAME
        lines = [line + "\n" for line in self.lines]
        linecache.cache[_errors.FILENAME] = (len(source), None, lines, _errors.FILENAME)

        def run() -> None:
            prepare(program)
            exec(compile(source, _errors.FILENAME, "exec", dont_inherit=True), vars(self.module))

        self._guard(run)

    def call(self, arguments: object) -> object:
        def run() -> object:
            result = self.module.main(arguments)
            if isinstance(result, CoroutineType):
                import asyncio

                return asyncio.run(result)
            return result

        return self._guard(run)

    def _guard(self, run: Callable[[], object]) -> object:
        try:
            return run()
        except BaseException as error:
            failure = _errors.describe(error, self.lines, self.network)
        raise failure


def decode(program: Object) -> str:
    return str(program["source"], "utf-8-sig", "replace")


def prepare(program: Object) -> None:
    """Give the code what a Python of its own would have."""
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    sys.argv = [_errors.FILENAME]
    if authorities := program.get("authorities"):
        trust(authorities)
    os.environ.update(program.get("env", {}))
    mcphost.caller = os.environ.get("MCPHOST_CALLER") or None
    mcphost.owner = os.environ.get("MCPHOST_OWNER", "")
    for path in program.get("paths", []):
        import site

        site.addsitedir(path)


def trust(authorities: str) -> None:
    """Libraries take one file of authorities, so write one that has the system's too."""
    import ssl

    bundle = os.path.join(os.environ["HOME"], "authorities.pem")
    with open(bundle, "w") as file:
        file.write(authorities)
        for system in ssl.get_default_verify_paths().cafile, "/etc/ssl/certs/ca-certificates.crt":
            if system and os.access(system, os.R_OK):
                with open(system) as certificates:
                    file.write(certificates.read())
                break
    os.environ.update(SSL_CERT_FILE=bundle, REQUESTS_CA_BUNDLE=bundle, CURL_CA_BUNDLE=bundle)


tool = Tool()
_wire.serve(
    inspect=lambda program: _inspect.inspect(decode(program)), load=tool.load, call=tool.call
)
