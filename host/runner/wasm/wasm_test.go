//go:build outside

package wasm_test

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/host/fault"
	"mcpgate/host/runner"
	"mcpgate/host/runner/runnertest"
	"mcpgate/internal/testkit"
)

func TestMain(m *testing.M) {
	runner.Init()
	m.Run()
}

func TestComponents(t *testing.T) {
	client := runnertest.New(t)
	echo := func(replacements ...string) string {
		return strings.NewReplacer(replacements...).Replace(testkit.ReadFile(t, "testdata/echo.wat"))
	}
	guide := testkit.ReadFile(t, "../../quickstart/guide.yaml")
	starter, _ := base64.StdEncoding.DecodeString(regexp.MustCompile(`AGFzbQ\S+`).FindString(guide))
	testkit.Eventually(t, "wasmtime is installed", func() bool {
		_, err := client.Inspect(t.Context(), &runner.Program{Runtime: runner.Wasm, Source: starter})
		return !fault.Is(err, fault.ToolBuilding)
	})
	const arguments = `{"n":12345678901234567890,"s":"é"}`
	// It ends by itself, after a minute or so.
	const spin = `(local $n i64) (loop $again (br_if $again (i64.lt_u (local.tee $n (i64.add (local.get $n) (i64.const 1))) (i64.const 100000000000))))`
	grow := func(pages string) string {
		return `(if (i32.lt_s (memory.grow (i32.const ` + pages + `)) (i32.const 0)) (then unreachable))`
	}

	for _, test := range []struct{ name, source, want string }{
		{"the starter", string(starter), arguments},
		{"WASI", testkit.ReadFile(t, "testdata/wasi.wat"), `"s":"é"}1`},
		{"a new instance each call", echo("(;module;)", `(global $used (mut i32) (i32.const 0))`,
			"(;call;)", `(if (global.get $used) (then unreachable)) (global.set $used (i32.const 1))`), arguments},
		{"all of its memory", echo("(;call;)", grow("254")+`(memory.fill (i32.const 131072) (i32.const 1) (i32.const 16646144))`), arguments},
		{"err", echo("(;call;)", `(i32.store (i32.const 0) (i32.const 1))`), `tool_exception: the component returned an error: {"n":`},
		{"not JSON", echo("(;call;)", `(local.set $length (i32.const 2))`), "tool_output_invalid"},
		{"out of bounds", echo("(;call;)", `(drop (i32.load (i32.const 131072)))`), "wasm trap: out of bounds memory access"},
		{"a trap at the start", echo("(;module;)", `(func $trap unreachable) (start $trap)`), "tool_trapped"},
		{"recursion", echo("(;module;)", `(func $again (call $again))`, "(;call;)", `(call $again)`), "call stack exhausted"},
		{"too much memory", echo("(;call;)", grow("255")), "tool_oom"},
		{"too long", echo("(;call;)", spin), "tool_timeout"},

		{"two large memories", echo("(;module;)", `(memory 200) (memory 200)`), "invalid_spec: the component needs over 16 MiB"},
		{"a core module", "\x00asm\x01\x00\x00\x00", "invalid_spec: component is a core module"},
		{"not WebAssembly", "\x89PNG", "invalid_spec: component is not a WebAssembly component"},
		{"no call", echo(`(export "call") (param "args"`, `(export "run") (param "args"`), "invalid_spec: the component exports run"},
		{"another type", echo("(error string)", "(error u32)"), "invalid_spec: the component's call has another type"},
		{"an import", echo("(;imports;)", `(import "log" (func))`), "invalid_spec: the component cannot start: component imports function `log`"},
	} {
		t.Run(test.name, func(t *testing.T) {
			program := &runner.Program{Tenant: "a", Runtime: runner.Wasm, MemoryMB: 16, Source: []byte(test.source), Env: map[string]string{"MCPHOST_CALLER": "b"}}
			var outcome runner.Outcome
			_, err := client.Inspect(t.Context(), program)
			for i := 0; i < 2 && err == nil; i++ {
				outcome, err = client.Call(t.Context(), runner.Call{Program: program, Arguments: []byte(arguments), Timeout: 3 * time.Second})
			}
			if err != nil {
				testkit.Contains(t, err.Error(), test.want)
			} else {
				testkit.Contains(t, outcome.Output+string(outcome.Value), test.want)
			}
		})
	}
}
