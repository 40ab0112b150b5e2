package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"mcpgate/catalog/lockfile"
	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/gate/token"
	"mcpgate/internal/packaged"
	"mcpgate/internal/printable"
	"mcpgate/internal/server/config"
)

// minSecretKey is the shortest key that is looked for in a list. A shorter one could be an ordinary word.
const minSecretKey = 12

// newLock returns nil unless the endpoint has a lock file, or the server is a package.
func (s *server) newLock(e config.Endpoint, c config.Source, server mcpSource) *gate.Lock {
	var file *lockfile.Source
	if e.Lock != nil {
		file = new(e.Lock.Pinned[c.Name])
	}
	var signed func() *lockfile.Signed
	if p, isPackage := server.(*packageSource); isPackage {
		signed = p.Signed
	}
	return gate.NewLock(file, signed, s.options.Log.With("endpoint", e.Name, "source", c.Name))
}

// A Survey is what the sources of a lock file list now.
type Survey struct {
	// Live has the lock file's own entry for each source that failed.
	Live lockfile.File
	// Caveats say what could not be recorded of a source that answered.
	Caveats []string
	// Err has the failures.
	Err error
}

// SurveySources asks the sources of a lock file for their tools, as the gateway
// would. Those that take callers' keys are also asked with each of keys.
func SurveySources(ctx context.Context, lock *config.Lock, keys []string, packages *packaged.Installer, version string) Survey {
	type answer struct {
		listed  lockfile.Source
		caveats []string
		err     error
	}
	answers := make([]answer, len(lock.Sources))
	var asking sync.WaitGroup
	for i, c := range lock.Sources {
		asking.Go(func() {
			a := &answers[i]
			a.listed, a.caveats, a.err = surveySource(ctx, c, keys, packages, version)
		})
	}
	asking.Wait()

	survey := Survey{Live: lockfile.File{}}
	for i, a := range answers {
		name := lock.Sources[i].Name
		if a.err == nil {
			survey.Live[name], survey.Caveats = a.listed, append(survey.Caveats, a.caveats...)
			continue
		}
		survey.Err = errors.Join(survey.Err, a.err)
		if old, pinned := lock.Pinned[name]; pinned {
			survey.Live[name] = old
		}
	}
	return survey
}

func surveySource(ctx context.Context, c config.Source, keys []string, packages *packaged.Installer, version string) (lockfile.Source, []string, error) {
	switch {
	case !c.ForwardKey && !c.Upstream.TakesCallersTokens():
		keys = nil
	case len(keys) == 0: // Without one it may list fewer tools, and the rest would be unpinned.
		return lockfile.Source{}, nil, fmt.Errorf("%s takes callers' keys: export one, and name its variable with --key-env", c.Name)
	}
	var log lockedBuffer // A command's standard error says why it failed.
	s := &server{options: Options{Version: version, Log: newPlainLog(&log)}, auth: newAuthState(nil), mcpServers: newMCPServers(nil)}
	o := s.mcpOptions("", c, source.NewPrefix(c.Name, c.Prefix), nil)
	if c.MCP.Package != nil {
		return surveyPackage(ctx, newPackageSource(packages, c.MCP, o), c, &log)
	}
	mcp := source.NewMCP(o)
	listed, caveats, err := record(mcp, c, keys)
	mcp.Close(ctx)
	if err != nil {
		return listed, nil, log.explain(err)
	}
	text := lockfile.File{c.Name: listed}.Text()
	if slices.ContainsFunc(keys, func(key string) bool { return len(key) >= minSecretKey && bytes.Contains(text, []byte(key)) }) {
		return listed, nil, fmt.Errorf("%s repeats the key in its list, which must not go into a file: tell the server's operator", c.Name)
	}
	return listed, caveats, nil
}

// surveyPackage leaves out what is not signed, since that is never served.
func surveyPackage(ctx context.Context, p *packageSource, c config.Source, log *lockedBuffer) (lockfile.Source, []string, error) {
	r, _, err := p.start(ctx, func(string) {})
	if err != nil {
		return lockfile.Source{}, nil, fmt.Errorf("%s: %s", c.Name, printable.Line(err.Error()))
	}
	listed, caveats, err := record(r.server, c, nil)
	p.Close(ctx)
	if err != nil {
		return listed, nil, log.explain(err)
	}
	for _, tool := range slices.Sorted(maps.Keys(listed.Tools)) {
		if !r.record.Signed.Pins(tool, sha256.Sum256(listed.Tools[tool])) {
			caveats = append(caveats, fmt.Sprintf("%s of %s differs from the signed record or is not in it, so it is not pinned.", tool, c.Name))
			delete(listed.Tools, tool)
		}
	}
	if !r.record.Signed.PinsInstructions(listed.Instructions) {
		listed.Instructions = ""
	}
	return listed, caveats, nil
}

// record merges the lists of each key and of the gateway. Where they differ, the first has its way.
func record(mcp *source.MCP, c config.Source, keys []string) (all lockfile.Source, caveats []string, _ error) {
	var callers []*identity.Caller
	for _, key := range keys {
		if c.ForwardKey {
			callers = append(callers, &identity.Caller{ID: "lock", UpstreamToken: key})
		} else {
			callers = append(callers, &identity.Caller{ID: fmt.Sprint("lock ", len(callers)), AccessToken: token.Subject{Token: key}})
		}
	}
	for _, caller := range append(callers, nil) {
		listed, flaws, err := mcp.Record(caller)
		if err != nil {
			return all, nil, explainSurvey(err.Detail, err.Cause)
		}
		for _, flaw := range flaws {
			caveats = append(caveats, fmt.Sprintf("%s of %s cannot be served, and is not pinned: %s.", flaw.Tool, c.Name, flaw.Problem))
		}
		for tool, definition := range all.Tools {
			if other, both := listed.Tools[tool]; both && !bytes.Equal(other, definition) {
				caveats = append(caveats, fmt.Sprintf("%s of %s differs between callers. It is pinned as the first key sees it, and withheld where it differs.", tool, c.Name))
			}
		}
		maps.Copy(listed.Tools, all.Tools)
		all = listed // The last instructions are the gateway's own, and only those are ever served.
	}
	slices.Sort(caveats)
	return all, slices.Compact(caveats), nil
}

// explainSurvey adds the cause that a client of the gateway would not be told.
func explainSurvey(detail string, cause error) error {
	if text := cause.Error(); !strings.HasSuffix(detail, text) {
		detail += " (" + text + ")"
	}
	return errors.New(printable.Line(detail))
}

// newPlainLog writes lines for a terminal, with nothing that the context makes obvious.
func newPlainLog(to *lockedBuffer) *slog.Logger {
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if slices.Contains([]string{slog.TimeKey, slog.LevelKey, "endpoint"}, a.Key) {
			return slog.Attr{}
		}
		return a
	}}))
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// explain adds what was logged to an error.
func (b *lockedBuffer) explain(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return fmt.Errorf("%w%s", err, strings.TrimRight("\n"+b.text.String(), "\n"))
}
