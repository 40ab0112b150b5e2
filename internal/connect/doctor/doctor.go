// Package doctor finds out why an agent cannot use an endpoint.
package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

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
