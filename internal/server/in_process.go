package server

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/envoy"
)

// In process, `mcpgate run` only starts Envoy and waits for it (this file). The module, which is
// the same program built as a library, runs the same command line inside Envoy (in_envoy.go).
// The two exchange these messages over a socket, as JSON.
type (
	// A handover comes first.
	handover struct {
		Version string
		Args    []string
		// Dir has the sockets, and DemoURL is the demo's platform, if there is one.
		Dir, DemoURL string
	}
	// An instruction has one of its fields set.
	instruction struct {
		Started      *startedEnvoy
		Drain, Abort bool
	}
	// An ending is the module's only message. Envoy exits right after it.
	ending struct{ Error string }
)

// The module gets these descriptors. Envoy's own standard error is read by its parent.
const linkFD, stderrFD = 3, 4

// abortTime is how long the module has to stop, once it is told not to wait for calls.
const abortTime = 10 * time.Second

// superviseModule runs an Envoy with the module, and passes on the signals to stop.
func (o RunOptions) superviseModule(serving, draining context.Context, command envoy.Command, bootstrap envoy.Config, dir string) error {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(ends[0])
	link, theirs := os.NewFile(uintptr(ends[0]), "module"), os.NewFile(uintptr(ends[1]), "parent")
	defer link.Close()
	send := func(message any) { _ = json.MarshalEncode(jsontext.NewEncoder(link), message) } // a failure shows as Envoy's exit
	go send(handover{Version: o.Version, Args: os.Args[1:], Dir: dir, DemoURL: o.demoURL})

	command.ModuleFiles = []*os.File{theirs, os.Stderr}
	proxy, err := command.Start(serving)
	theirs.Close()
	if err != nil {
		return readEnding(link, errEnvoyStart(serving, err, "Check that "+bootstrap.Module+" is whole, and is the module for this machine; `make module` builds it"))
	}
	defer proxy.Stop()
	o.Log.Info("envoy started", "binary", command.Binary, "module", bootstrap.Module, "pid", proxy.PID())
	send(instruction{Started: o.started(bootstrap, proxy.Addr)})
	defer context.AfterFunc(serving, func() { send(instruction{Drain: true}) })()
	defer context.AfterFunc(draining, func() {
		send(instruction{Abort: true})
		time.AfterFunc(abortTime, proxy.Stop)
	})()
	return readEnding(link, errComponent(proxy.Wait()))
}

// readEnding returns the module's own result if it got to send one, and otherwise the error of Envoy's exit.
func readEnding(link *os.File, exit error) error {
	var e ending
	switch {
	case json.UnmarshalDecode(jsontext.NewDecoder(link), &e) != nil:
		return exit
	case e.Error != "":
		return errors.New(e.Error)
	}
	return nil
}
