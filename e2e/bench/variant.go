package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"text/template"
	"time"

	"github.com/prometheus/procfs"

	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// A variant is one way to serve the tools. Its start function returns the
// configuration of the Envoy that goes in front, or nil if it has started its own.
type variant struct {
	name  string
	start func(context.Context, *testbed, *instance) (envoyConfig []byte, _ error)
	// only, if set, is the one tool whose workloads it takes part in.
	only string
	// checksNothing is set if it sends a repeated write to the API again.
	checksNothing bool
	// binary, if set, is another mcpgate than the one that is measured.
	binary string
}

func (v variant) String() string { return v.name }

var variants = []variant{
	{name: "floor", start: startMinimal, checksNothing: true},
	{name: "bridge", start: startBridge, checksNothing: true},
	{name: "sdk", start: startSDK, checksNothing: true},
	{name: "mcpgate", start: serving(startProcessor, builtinEndpoints)},
	{name: "in-process", start: serving(startInProcess, builtinEndpoints)},
	{name: "mcpgate-relay", start: serving(startProcessor, withoutDeduplication), only: purchase},
	{name: "in-process-relay", start: serving(startInProcess, withoutDeduplication), only: purchase},
	{name: "mcp-stateless", start: serving(startProcessor, withSource(statelessPath)), only: search},
	{name: "mcp-session", start: serving(startProcessor, withSource(sessionPath)), only: search},
}

// baseline is the variant "mcpgate" of another build.
func baseline(binary string) variant {
	return variant{name: filepath.Base(binary), binary: binary, start: serving(startProcessor, builtinEndpoints)}
}

// An instance is a variant that is running.
type instance struct {
	variant
	address       string
	url, ops      string
	socket, admin string
	callers       []caller
	// Process ids. The bridge and mcpgate in process have no server, and only the host has a runner.
	envoy, server, runner int
	// runLength is how long each of its runs lasts, and nextCaller is the first caller of the next.
	runLength  time.Duration
	nextCaller int
}

// A mode runs mcpgate with the flag that gives its endpoints, and any others.
type mode func(ctx context.Context, b *testbed, in *instance, endpoints string, flags ...string) ([]byte, error)

// endpoints returns that flag.
type endpoints func(*testbed, *instance) (string, error)

func serving(start mode, flag endpoints) func(context.Context, *testbed, *instance) ([]byte, error) {
	return func(ctx context.Context, b *testbed, in *instance) ([]byte, error) {
		endpoints, err := flag(b, in)
		if err != nil {
			return nil, err
		}
		return start(ctx, b, in, endpoints)
	}
}

func builtinEndpoints(b *testbed, _ *instance) (string, error) {
	return "--api-url=http://" + b.upstream.String(), nil
}

// command returns mcpgate with the flags that both modes have, and the address of its operations listener.
func (b *testbed) command(in *instance, args ...string) (_ *exec.Cmd, ops string) {
	ops = testkit.FreeAddress()
	in.ops = "http://" + ops
	redis := b.redis
	if b.embedded {
		redis = "embedded"
	}
	cmd := exec.Command(cmp.Or(in.binary, b.mcpgate), append(args, "--redis", redis, "--ops-listen", ops, "--profiling")...)
	cmd.Env = append(cmd.Environ(), "MCPGATE_STATE_DIR="+filepath.Join(b.dir, in.name), "TMPDIR="+b.dir)
	return cmd, ops
}

func startProcessor(ctx context.Context, b *testbed, in *instance, endpoints string, flags ...string) (_ []byte, err error) {
	cmd, ops := b.command(in, append([]string{"extproc", endpoints, "--listen", "unix:" + in.socket, "--envoy-admin", in.admin}, flags...)...)
	in.server, err = b.start(ctx, ops, cmd)
	if err != nil {
		return nil, err
	}
	return gatewayConfig(ctx, b, in, endpoints)
}

// startInProcess counts all of the gate's CPU and memory as Envoy's.
func startInProcess(ctx context.Context, b *testbed, in *instance, endpoints string, flags ...string) ([]byte, error) {
	in.address = testkit.FreeAddress()
	cmd, _ := b.command(in, append([]string{"run", "--in-process", endpoints, "--envoy", b.envoy, "--listen", in.address}, flags...)...)
	parent, err := b.start(ctx, in.address, cmd)
	if err != nil {
		return nil, err
	}
	all, err := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == parent {
			in.envoy = process.PID
		}
	}
	return nil, err
}

func startMinimal(ctx context.Context, b *testbed, in *instance) (_ []byte, err error) {
	_, in.server, err = b.startRole(ctx, "floor", "unix", in.socket)
	if err != nil {
		return nil, err
	}
	return serving(gatewayConfig, builtinEndpoints)(ctx, b, in)
}

func gatewayConfig(ctx context.Context, b *testbed, in *instance, endpoints string, _ ...string) ([]byte, error) {
	return exec.CommandContext(ctx, cmp.Or(in.binary, b.mcpgate), "envoy-config", endpoints,
		"--listen", "127.0.0.1:0", "--processor", "unix:"+in.socket, "--admin", "unix:"+in.admin).Output()
}

func startSDK(ctx context.Context, b *testbed, in *instance) (_ []byte, err error) {
	var address net.Addr
	address, in.server, err = b.startRole(ctx, "sdk", "tcp", anyPort)
	if err != nil {
		return nil, err
	}
	return proxyConfig(in, address, nil)
}

type bridgedTool struct{ Name, Title, Description, Schema string }

func startBridge(_ context.Context, b *testbed, in *instance) ([]byte, error) {
	var tools []bridgedTool
	for _, t := range kenwea().Tools {
		tools = append(tools, bridgedTool{t.Name, t.Title, t.Description, string(mcpcore.Select(t.Definition(false, true), []string{"inputSchema"}))})
	}
	return proxyConfig(in, b.upstream, tools)
}

//go:embed proxy.yaml.tmpl
var proxyText string

func proxyConfig(in *instance, backend net.Addr, tools []bridgedTool) ([]byte, error) {
	var config bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{"json": strconv.Quote}).Parse(proxyText)).Execute(&config, struct {
		Admin, Port string
		Tools       []bridgedTool
	}{in.admin, fmt.Sprint(backend.(*net.TCPAddr).Port), tools})
	return config.Bytes(), err
}
