package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/lockfile"
	"mcpgate/gate/identity"
	"mcpgate/gate/relay"
	"mcpgate/gate/relay/session"
	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/internal/packaged"
	"mcpgate/internal/printable"
	"mcpgate/internal/server/config"
	"mcpgate/internal/wait"
	"mcpgate/mcpcore"
)

const (
	// verifyInterval is how often a record is verified again, and so how long a revocation can go unnoticed.
	verifyInterval = time.Second
	// maxInstallPause is the longest wait before a check or an installation that failed is tried again.
	maxInstallPause = 5 * time.Minute
)

// Why a package is not running, as clients are told. The cause may name files, so only the log has that.
const (
	beingInstalled = "its package is being installed"
	noRecord       = "its package has no approved record from a trusted key; the gateway's log says why"
	notInstalled   = "its package could not be installed as it was signed; the gateway's log says why"
)

// A packageSource is an MCP server that runs only while an approved record from a trusted key covers its files.
type packageSource struct {
	name      string
	settings  *config.MCP
	installer *packaged.Installer
	// options has the config's arguments and variables as its command.
	options source.MCPOptions
	log     *slog.Logger

	state    atomic.Pointer[packageState]
	lifetime context.Context
	stop     context.CancelFunc
	watching sync.Mutex
}

// A packageState keeps the last server after that has been closed, for the calls under way.
type packageState struct {
	server *source.MCP
	signed *lockfile.Signed
	down   *mcpcore.Error
}

func newPackageSource(installer *packaged.Installer, settings *config.MCP, o source.MCPOptions) *packageSource {
	p := &packageSource{name: o.Name, settings: settings, installer: installer, options: o, log: o.Sessions.Log.With("package", settings.Package.String())}
	p.lifetime, p.stop = context.WithCancel(context.Background())
	p.state.Store(&packageState{signed: &lockfile.Signed{}})
	p.setDown(beingInstalled, nil)
	return p
}

func (p *packageSource) setDown(reason string, cause error) {
	state := *p.state.Load()
	state.down = mcpcore.UpstreamUnavailable.Errorf("the MCP server %s is not running: %s", p.name, reason).CausedBy(cause).After(5 * time.Second)
	p.state.Store(&state)
}

// Watch installs and runs the server, and stops it when its record or its files no longer hold.
func (p *packageSource) Watch(checked func()) {
	p.watching.Lock()
	defer p.watching.Unlock()
	progress := func(stage string) {
		p.log.Info("preparing a source", "stage", printable.Line(stage))
		checked() // so that a starting gateway does not wait
	}
	installPause, logged := verifyInterval, ""
	for p.lifetime.Err() == nil {
		r, reason, err := p.start(p.lifetime, progress)
		pause := verifyInterval
		if err == nil {
			installPause, logged = verifyInterval, ""
			go r.server.Watch(checked)
			reason, err = p.supervise(r)
		} else if reason == notInstalled || errors.Is(err, packaged.ErrCheck) {
			installPause = min(2*installPause, maxInstallPause)
			pause = installPause
		}
		if p.lifetime.Err() != nil {
			return
		}
		p.setDown(reason, err)
		if err.Error() != logged {
			logged = err.Error()
			p.log.Error("a source is down, so its tools cannot be listed or called", "error", reason, "cause", printable.Line(logged))
		}
		checked()
		if r != nil {
			now, cancel := context.WithCancel(p.lifetime)
			cancel() // Code that is no longer vouched for does not get to finish its calls.
			r.server.Close(now)
		}
		_ = wait.Sleep(p.lifetime, pause)
	}
}

// A runningPackage is a server, and what it runs on.
type runningPackage struct {
	server *source.MCP
	record *packaged.Record
	tree   *packaged.Tree
	// refused gets the reason why a process was not started.
	refused chan error
}

// start puts a server in service, or else returns the reason for clients, and the cause.
func (p *packageSource) start(ctx context.Context, progress func(string)) (_ *runningPackage, reason string, err error) {
	r := &runningPackage{refused: make(chan error, 1)}
	if r.record, err = p.installer.Record(ctx, p.settings.Package, progress); err != nil {
		return nil, noRecord, err
	}
	if r.tree, err = p.installer.Install(ctx, r.record, progress); err != nil {
		return nil, notInstalled, err
	}
	if err := p.installer.Verify(ctx, r.record); err != nil { // installing takes a while
		return nil, noRecord, err
	}
	o, command := p.options, *p.options.Command
	if command.Args, command.Env, err = r.tree.Command(r.record.Command, command.Args, command.Env); err != nil {
		return nil, notInstalled, err
	}
	o.Command = r.checking(command)
	r.server = source.NewMCP(o)
	p.state.Store(&packageState{server: r.server, signed: r.record.Signed})
	p.log.Info("a package is ready to run", "record", r.record.Signed.Record, "signedPackage", r.record.Package, "command", r.record.Command,
		"issuer", r.record.Issuer, "keyId", r.record.KeyID, "issuedAt", r.record.IssuedAt, "archives", len(r.record.Installed))
	return r, "", nil
}

// checking makes a command check the tree before each process.
func (r *runningPackage) checking(command session.Command) *session.Command {
	command.BeforeStart = func() error {
		err := r.tree.Check()
		if err == nil {
			return nil
		}
		select {
		case r.refused <- err:
		default:
		}
		return errors.New("its installed files cannot be used") // a client may see this
	}
	return &command
}

// supervise returns when the server must stop, or the source is closed.
func (p *packageSource) supervise(r *runningPackage) (reason string, _ error) {
	for {
		select {
		case <-p.lifetime.Done():
			return "", p.lifetime.Err()
		case err := <-r.refused:
			return notInstalled, err
		case <-time.After(verifyInterval):
		}
		if err := p.installer.Verify(p.lifetime, r.record); err != nil {
			return noRecord, err
		}
		r.tree.Keep()
	}
}

// Close cancels an installation, and then is [source.MCP.Close].
func (p *packageSource) Close(ctx context.Context) {
	p.stop()
	p.watching.Lock()
	defer p.watching.Unlock()
	if server := p.state.Load().server; server != nil {
		server.Close(ctx)
	}
}

// Signed returns what the record in use, or the last one, has of the server.
func (p *packageSource) Signed() *lockfile.Signed { return p.state.Load().signed }

// running returns the server, or a copy of why there is none, since the gate adds to an error's detail.
func (p *packageSource) running() (*source.MCP, *mcpcore.Error) {
	state := p.state.Load()
	if state.down != nil {
		return nil, new(*state.down)
	}
	return state.server, nil
}

func (p *packageSource) Health() *mcpcore.Error {
	server, err := p.running()
	if err != nil {
		return err
	}
	return server.Health()
}

func (p *packageSource) List(q source.Query) source.List {
	server, err := p.running()
	if err != nil {
		return source.List{Err: err}
	}
	return server.List(q)
}

func (p *packageSource) Request(call source.Call) (*upstream.Request, *mcpcore.Error) {
	server, err := p.running()
	if err != nil {
		return nil, err
	}
	return server.Request(call)
}

// Send follows a Request that succeeded, so there is a server. If that has been closed, it sends nothing.
func (p *packageSource) Send(ctx context.Context, request *upstream.Request) relay.Response {
	return p.state.Load().server.Send(ctx, request)
}

func (p *packageSource) Interpret(tool *catalog.Tool, caller *identity.Caller, response upstream.Response) source.Result {
	return p.state.Load().server.Interpret(tool, caller, response)
}

func (p *packageSource) Deduplicates() bool { return false }
