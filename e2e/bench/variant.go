package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"text/template"
	"time"

	"mcpgate/mcpcore"
)

// A contestant is one way to serve the tools. Its start function returns the
// configuration of the Envoy that goes in front.
type contestant struct {
	name  string
	start func(*arena, *entrant) (envoyConfig []byte, _ error)
}

func (c contestant) String() string { return c.name }

var contestants = []contestant{{"floor", startFloor}, {"bridge", startBridge}, {"sdk", startSDK}, {"mcpgate", startMcpgate}}

// An entrant is a contestant that is running.
type entrant struct {
	contestant
	url, ops      string
	socket, admin string
	// Process ids. The bridge has no server.
	envoy, server int
	// turn is how long its turns are, and nextCaller who begins the next.
	turn       time.Duration
	nextCaller int
}

func startMcpgate(a *arena, e *entrant) (_ []byte, err error) {
	ops, err := freePort()
	if err != nil {
		return nil, err
	}
	e.ops = "http://" + ops
	e.server, err = a.start(ops, exec.Command(a.mcpgate, "extproc", "--api-url", "http://"+a.upstream.String(),
		"--redis", a.redis, "--listen", "unix:"+e.socket, "--ops-listen", ops, "--profiling"))
	if err != nil {
		return nil, err
	}
	return gatewayConfig(a, e)
}

func startFloor(a *arena, e *entrant) (_ []byte, err error) {
	if _, e.server, err = a.play("floor", "unix", e.socket); err != nil {
		return nil, err
	}
	return gatewayConfig(a, e)
}

func gatewayConfig(a *arena, e *entrant) ([]byte, error) {
	return exec.Command(a.mcpgate, "envoy-config", "--api-url", "http://"+a.upstream.String(),
		"--listen", "127.0.0.1:0", "--processor", "unix:"+e.socket, "--admin", "unix:"+e.admin).Output()
}

func startSDK(a *arena, e *entrant) (_ []byte, err error) {
	var address net.Addr
	if address, e.server, err = a.play("sdk", "tcp", anyPort); err != nil {
		return nil, err
	}
	return proxyConfig(e, address, nil)
}

type bridgedTool struct{ Name, Title, Description, Schema string }

func startBridge(a *arena, e *entrant) ([]byte, error) {
	var tools []bridgedTool
	for _, t := range kenwea().Tools {
		tools = append(tools, bridgedTool{t.Name, t.Title, t.Description, string(mcpcore.Select(t.Definition(false), []string{"inputSchema"}))})
	}
	return proxyConfig(e, a.upstream, tools)
}

//go:embed proxy.yaml.tmpl
var proxyText string

func proxyConfig(e *entrant, backend net.Addr, tools []bridgedTool) ([]byte, error) {
	var config bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{"json": strconv.Quote}).Parse(proxyText)).Execute(&config, struct {
		Admin, Port string
		Tools       []bridgedTool
	}{e.admin, fmt.Sprint(backend.(*net.TCPAddr).Port), tools})
	return config.Bytes(), err
}
