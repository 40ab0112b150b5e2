package connect

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// A Status is how a step ended.
type Status string

// The ends of a step.
const (
	Passed  Status = "ok"
	Failed  Status = "FAIL"
	Skipped Status = "skip"
)

// A Finding is what one step found, or why it was skipped. A failure has a Fix.
type Finding struct {
	Status      Status
	Detail, Fix string
}

// A Report has a finding for each step. The zero Finding is a step that an earlier failure kept from running.
type Report struct {
	Connection, TLS, Health, Modern, Legacy, Key, Tools, Call Finding
}

func pass(format string, args ...any) Finding {
	return Finding{Passed, fmt.Sprintf(format, args...), ""}
}
func skip(why string) Finding          { return Finding{Skipped, why, ""} }
func fail(problem, fix string) Finding { return Finding{Failed, problem, fix} }

// An exam is a report in the making.
type exam struct {
	Report
	client *client.Client
	// conn is the first conversation that opened.
	conn *client.Conn
	// denied is the first refusal that blamed the credential.
	denied *mcpcore.Error
}

// Examine checks an endpoint. The only tools that it calls are marked read-only.
// keyErr is what was wrong with a key that c could not be given.
func Examine(ctx context.Context, c *client.Client, keyErr error) Report {
	e := &exam{client: c}
	health := e.connect(ctx)
	if health == nil {
		return e.Report
	}
	if c.Exposed() {
		e.client, e.Key = c.WithoutKey(), skip("it was not sent, since it would not be encrypted")
	} else if keyErr != nil {
		problem, fix, _ := strings.Cut(keyErr.Error(), "; ")
		e.Key = fail(problem, fix)
	}

	e.Modern, e.Legacy = e.era(ctx, mcpcore.V20260728), e.era(ctx, mcpcore.V20251125)
	e.Health = e.health(health)
	if e.conn != nil {
		defer e.conn.Close()
		e.tools(ctx)
	}
	e.Key = cmp.Or(e.Key, e.key(ctx))
	return e.Report
}

func (e *exam) health(r *client.Response) Finding {
	speaksMCP := e.conn != nil || e.denied != nil
	switch status := client.Text(r.Body, "status"); {
	case r.Status == http.StatusOK && status == "ok":
		return pass("the gateway is up")
	case r.Status >= http.StatusInternalServerError:
		return fail(fmt.Sprintf("HTTP %d from the health route", r.Status), fixProcessor)
	case speaksMCP:
		return skip("this server has no health route below the endpoint, as mcpgate has")
	}
	return fail(fmt.Sprintf("HTTP %d, and no health route", r.Status), fixPath)
}

// era connects in one era. A refused key is another step's finding, so it goes on without.
func (e *exam) era(ctx context.Context, version mcpcore.Version) Finding {
	conn, err := e.client.Connect(ctx, version)
	if e.denies(err) && e.client.HasKey() {
		conn, err = e.client.WithoutKey().Connect(ctx, version)
	}
	switch {
	case e.denies(err):
		return skip("the endpoint answers only those that it knows")
	case err != nil:
		return diagnose(err)
	case e.conn == nil:
		e.conn = conn
	default:
		conn.Close()
	}
	return pass("%s", e.client.Printable(fmt.Sprintf("%s %s speaks %s", conn.Server.Name, conn.Server.Version, conn.Version)))
}

func (e *exam) tools(ctx context.Context) {
	tools, err := e.conn.ListTools(ctx)
	if e.denies(err) {
		e.conn.Client = e.client.WithoutKey()
		tools, err = e.conn.ListTools(ctx)
	}
	switch {
	case e.denies(err):
		e.Tools = skip("the endpoint lists them only for those that it knows")
	case err != nil:
		e.Tools = diagnose(err)
	case len(tools) == 0:
		e.Tools = fail("no tool is listed", "ask the operator to give this caller access, or to add tools to the catalog")
	default:
		e.Tools, e.Call = listed(tools), e.call(ctx, probes(tools))
	}
}

func listed(tools []jsontext.Value) Finding {
	for _, tool := range tools {
		if strings.Contains(client.Text(tool, "name"), ".") {
			return pass("%d listed; for a host that refuses dots in names, add ?names=portable to the URL", len(tools))
		}
	}
	return pass("%d listed", len(tools))
}

// probes returns the tools that are harmless to call, those that reach the API first.
func probes(tools []jsontext.Value) []string {
	var reaching, local []string
	for _, tool := range tools {
		switch name, hints := client.Text(tool, "name"), client.Member(tool, "annotations"); {
		case client.Member(hints, "readOnlyHint").Kind() != 't', bytes.ContainsRune(client.Member(tool, "inputSchema", "required"), '"'):
		case client.Member(hints, "openWorldHint").Kind() == 'f':
			local = append(local, name)
		default:
			reaching = append(reaching, name)
		}
	}
	return append(reaching, local...)
}

// call is the only step that notices an API that is down: a gateway connects and lists without it.
func (e *exam) call(ctx context.Context, tools []string) Finding {
	for _, tool := range tools {
		err, name := e.conn.Call(ctx, tool), e.client.Printable(tool)
		switch failure := refusal(err); {
		case err == nil:
			return pass("%s answered", name)
		case !e.conn.Client.HasKey() && failure.BlamesCredential():
			return skip(name + " needs a key that is accepted")
		case e.denies(err):
			return skip(name + " refused the key")
		case failure == nil || failure.Name != mcpcore.ValidationFailed.Name: // a rule may want arguments that the schema does not
			return diagnose(err)
		}
	}
	return skip("no read-only tool can be called without arguments")
}

func (e *exam) key(ctx context.Context) Finding {
	switch {
	case e.denied != nil:
		issuer, _ := e.client.Issuer(ctx) // without it, the advice is that for a key
		return denial(e.denied, e.client.HasKey(), issuer)
	case e.conn == nil:
		return Finding{}
	case !e.client.HasKey():
		return skip("KENWEA_API_KEY is not set")
	case e.Call.Status != Passed:
		return skip("it was not refused, but only a call that succeeds shows that it was checked")
	}
	return pass("accepted")
}

// denies reports whether err blames the credential, and keeps the first that does.
func (e *exam) denies(err error) bool {
	failure := refusal(err)
	if failure.BlamesCredential() {
		e.denied = cmp.Or(e.denied, failure)
	}
	return failure.BlamesCredential()
}

func refusal(err error) *mcpcore.Error {
	if r, ok := errors.AsType[*client.Refusal](err); ok {
		return r.Failure
	}
	return nil
}

// connect checks the connection and TLS with one request, which carries no key.
// It returns the health route's response, or nil if there is no going on.
func (e *exam) connect(ctx context.Context) *client.Response {
	u := e.client.URL()
	r, err := e.client.Health(ctx)
	fault, _ := errors.AsType[*client.Fault](err)
	e.Connection = pass("%s", u.Host)
	switch {
	case fault != nil && fault.TLS:
		e.TLS = diagnose(fault)
	case fault != nil && fault.Sent && u.Scheme == "http" && speaksTLS(ctx, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))):
		e.TLS = fail(u.Host+" speaks TLS, and the URL does not", "write https:// in the URL")
	case fault != nil:
		e.Connection = diagnose(fault)
	case r.TLS != nil:
		e.TLS = pass("%s; the certificate is good until %s", tls.VersionName(r.TLS.Version), r.TLS.PeerCertificates[0].NotAfter.Format(time.DateOnly))
	case e.client.Exposed():
		e.TLS = fail("the key would cross the network unencrypted", "write https:// in the URL, and start the gateway with --tls-cert and --tls-key")
	default:
		e.TLS = skip("the URL is http://")
	}
	return r
}

// speaksTLS explains a dropped connection, which is all that Envoy gives plain HTTP on such a port.
func speaksTLS(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err == nil || untrusted
}

const (
	fixPath      = "use the URL that `mcpgate run` prints as its MCP endpoint; the built-in paths are /mcp/v1 and /notary/v1"
	fixProcessor = "start the processor, or whatever else stands behind the proxy that answered; its log says why it is away"
)

// diagnose turns a request's error into a failure with its fix.
func diagnose(err error) Finding {
	if fault, ok := errors.AsType[*client.Fault](err); ok {
		return fail(fault.Problem, fault.Fix)
	}
	fix := "give this message to the server's operator"
	switch failure := refusal(err); {
	case failure == nil:
	case failure.Name == mcpcore.UpstreamUnavailable.Name:
		fix = "start the API behind the gateway, or correct its address in --api-url or upstream.url"
	case failure.Name == mcpcore.RateLimited.Name, failure.Name == mcpcore.Shed.Name:
		fix = "wait a minute, and try again"
	case failure.Name == mcpcore.StateUnavailable.Name:
		fix = "start the gateway's Redis, or correct --redis"
	case failure.Status >= http.StatusInternalServerError:
		fix = fixProcessor
	case failure.Status == http.StatusBadRequest:
		fix = "upgrade the server, or use a client of the other era"
	case failure.Status == http.StatusNotFound, failure.Name == "":
		fix = fixPath
	}
	return fail(err.Error(), fix)
}

// denial is the failure of a credential, or of the lack of one.
func denial(denied *mcpcore.Error, sent bool, issuer string) Finding {
	problem := (&client.Refusal{Failure: denied}).Error()
	switch {
	case denied.Name == mcpcore.InsufficientScope.Name:
		return fail(problem, "get a token that has those scopes")
	case issuer != "" && sent:
		return fail(problem, "put a fresh access token for this URL, from "+issuer+", in KENWEA_API_KEY")
	case issuer != "":
		return fail("the endpoint uses OAuth, and no token was given", "let the host sign in (`mcpgate init CLIENT --auth oauth`), or put an access token from "+issuer+" in KENWEA_API_KEY")
	case denied.Name == mcpcore.RevokedKey.Name:
		return fail(problem, "get a new key, and put it in KENWEA_API_KEY")
	case sent:
		return fail(problem, "check that KENWEA_API_KEY holds the whole key, and that it is one for this server")
	}
	return fail(problem, "put a key in KENWEA_API_KEY or, for SPIFFE, pass a certificate with --tls-cert and --tls-key")
}

// Print writes a line for each step, and reports whether none failed.
func (r Report) Print(w io.Writer) (healthy bool) {
	healthy = true
	for _, step := range []struct {
		name string
		Finding
	}{
		{"connection", r.Connection}, {"tls", r.TLS}, {"health", r.Health}, {"2026 era", r.Modern},
		{"2025 era", r.Legacy}, {"key", r.Key}, {"tools", r.Tools}, {"call", r.Call},
	} {
		found := cmp.Or(step.Finding, skip("an earlier step is in the way"))
		fmt.Fprintf(w, "%-4s  %-10s  %s\n", found.Status, step.name, found.Detail)
		if found.Status == Failed {
			healthy = false
			fmt.Fprintf(w, "%16s  %s\n", "fix:", found.Fix)
		}
	}
	return healthy
}
