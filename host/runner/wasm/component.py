"""The worker of the wasm kind. Each call has a new instance, so none sees what another left."""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import sys

from _wire import Failure, serve

sys.path.append(os.environ["WHEELS"])

import wasmtime  # type: ignore[import-not-found]
from wasmtime import _ffi, component

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SIGNATURE = "call: func(args: string) -> result<string, string>"
RESERVATION = 4 << 30
MAX_MEMORIES = 16
MAX_TABLE_ELEMENTS = 1 << 20

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_ssize_t
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class Memories:
    """Gives an instance its memories, within one limit.

    Wasmtime's own limit is for each memory, and does not tell whether it was reached.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.exhausted = False
        self.mappings: list[tuple[int, int]] = []
        self.sizes: dict[int, int] = {}  # by address
        self.on_size = _ffi.wasmtime_memory_get_callback_t(self.size)
        self.on_grow = _ffi.wasmtime_memory_grow_callback_t(self.grow)
        on_create = _ffi.wasmtime_new_memory_callback_t(self.create)
        self.creator = _ffi.wasmtime_memory_creator_t(new_memory=on_create)

    def create(self, _env: None, request: Any, memory: Any) -> int:
        # Compiled code relies on the reservation and its guard to trap. They take no memory.
        wanted = request[0]
        length = max(wanted.reserved_size_in_bytes, RESERVATION) + wanted.guard_size_in_bytes
        address = libc.mmap(None, length, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        if address == -1:
            return self.refuse()
        self.mappings.append((address, length))
        self.sizes[address] = 0
        memory[0] = _ffi.wasmtime_linear_memory_t(address, self.on_size, self.on_grow)
        return self.grow(address, wanted.minimum)

    def size(self, address: int, size: Any, capacity: Any) -> int:
        size[0], capacity[0] = self.sizes[address], RESERVATION
        return address

    def grow(self, address: int, size: int) -> int:
        total = sum(self.sizes.values()) - self.sizes[address] + size
        if total > self.limit or libc.mprotect(address, size, mmap.PROT_READ | mmap.PROT_WRITE):
            return self.refuse()
        self.sizes[address] = size
        return 0

    def refuse(self) -> int:
        self.exhausted = True
        return ctypes.cast(_ffi.wasmtime_error_new(b"out of memory"), ctypes.c_void_p).value or 0

    def release(self) -> None:
        self.exhausted = False
        self.sizes.clear()
        while self.mappings:
            libc.munmap(*self.mappings.pop())


class Program:
    """A compiled component. If it is inert, it traps before any of its code runs."""

    def __init__(self, program: dict[str, Any], *, inert: bool) -> None:
        self.memory_mb = program.get("memoryMB", 256)
        self.env = list(program.get("env", {}).items())
        self.memories = Memories(self.memory_mb << 20)
        config = wasmtime.Config()
        config.parallel_compilation = False
        config.memory_init_cow = False  # it works only on Wasmtime's own memories
        config.memory_may_move = False
        config.epoch_interruption = inert  # a new store is past its deadline
        _ffi.wasmtime_config_host_memory_creator_set(config.ptr(), self.memories.creator)
        self.engine = wasmtime.Engine(config)
        self.component = compile_component(self.engine, program["source"])
        self.linker = component.Linker(self.engine)
        self.linker.add_wasip2()

    def call(self, arguments: str) -> Any:
        wasi = wasmtime.WasiConfig()  # no files or network
        wasi.env = self.env
        wasi.inherit_stdout()
        wasi.inherit_stderr()
        store = wasmtime.Store(self.engine)
        try:
            store.set_wasi(wasi)
            store.set_limits(table_elements=MAX_TABLE_ELEMENTS, memories=MAX_MEMORIES)
            instance = self.linker.instantiate(store, self.component)
            return instance.get_func(store, "call")(store, arguments)
        except wasmtime.WasmtimeError as error:
            if self.memories.exhausted:
                detail = f"the component needs over {self.memory_mb} MiB; raise memory_mb"
                raise Failure("tool_oom", detail, memory_mb=self.memory_mb) from None
            detail = f"the component trapped: {cause(error)}; host.tool.logs has what it printed"
            raise Failure("tool_trapped", detail, traceback=str(error)[:4000]) from error
        finally:
            store.close()
            self.memories.release()


def cause(error: object) -> str:
    """Return Wasmtime's innermost cause."""
    return " ".join(str(error).split("Caused by:")[-1].split())[:500]


def invalid(detail: str) -> Failure:
    return Failure("invalid_spec", detail, field="component")


def compile_component(engine: Any, source: bytes) -> Any:
    if source.startswith(b"\0asm\1\0\0\0"):
        raise invalid(
            "component is a core module; build a component, "
            "such as with the target wasm32-wasip2 or with wasm-tools component new"
        )
    try:
        return component.Component(engine, source)
    except (wasmtime.WasmtimeError, UnicodeError) as error:
        raise invalid(f"component is not a WebAssembly component: {cause(error)}") from None


def check_export(program: Program) -> None:
    exports = program.component.type.exports(program.engine)
    if "call" not in exports:
        has = ", ".join(list(exports)[:10]) or "nothing"
        raise invalid(f"the component exports {has}; its world must export {SIGNATURE}")
    function = exports["call"].ty
    if isinstance(function, component.FuncType) and isinstance(
        result := function.result, component.ResultType
    ):
        types = [kind for _, kind in function.params] + [result.ok, result.err]
        if len(types) == 3 and all(isinstance(kind, component.String) for kind in types):
            return
    raise invalid(f"the component's call has another type; it must be {SIGNATURE}")


def inspect(source: dict[str, Any]) -> object:
    program = Program(source, inert=True)
    check_export(program)
    try:
        program.call("{}")
    except Failure as failure:
        if failure.code == "tool_oom":
            raise invalid(failure.detail) from None
        if not cause(failure.__cause__).endswith("wasm trap: interrupt"):
            reason = str(failure.__cause__).partition("\n")[0][:500]
            raise invalid(
                f"the component cannot start: {reason}; "
                "it may import only WASI 0.2, without wasi:http"
            ) from None
    return {"schema": {"type": "object"}}


def load(source: dict[str, Any]) -> None:
    global loaded
    loaded = Program(source, inert=False)


def call(arguments: object) -> object:
    result = loaded.call(json.dumps(arguments, ensure_ascii=False, separators=(",", ":")))
    if result.tag == "err":
        detail = f"the component returned an error: {result.payload[:2000]}"
        raise Failure("tool_exception", detail, exception_class="Err")
    try:
        return json.loads(result.payload)
    except (ValueError, RecursionError) as error:
        detail = f"the component returned text that is not JSON ({error}); quote a plain string"
        raise Failure("tool_output_invalid", detail) from None


loaded: Program
serve(inspect, load, call)
