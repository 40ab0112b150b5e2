package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/relay"
	"mcpgate/gate/relay/session"
	"mcpgate/gate/upstream"
	"mcpgate/internal/panics"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// fetchTimeout covers all pages of a list. A handshake has a limit of its own.
	fetchTimeout = 30 * time.Second

	// The limits of a list, over all of its pages.
	maxListBytes = mcpcore.MaxAnswerBytes
	maxListItems = 10_000
	maxListPages = 1000

	// largeListBytes is the size from which a list waits its turn to be read and built.
	largeListBytes = 256 << 10
)

// A listError is a cause whose text is safe for a client. Any other may name an internal address.
type listError string

func (e listError) Error() string { return string(e) }

const (
	errSlow     listError = "it is slow to answer"
	errDenied   listError = "it does not accept the credential that it was sent"
	errTooLarge listError = "the list is over the limit of 8 MiB, 10,000 items or 1,000 pages"
	errBadList  listError = "its answer is not such a list"
	errBusy     listError = "all of its sessions or processes are busy"
)

func isSlow(err *mcpcore.Error) bool   { return errors.Is(err.Cause, errSlow) }
func isDenial(err *mcpcore.Error) bool { return errors.Is(err.Cause, errDenied) }

// errNoSuchMethod is how a server says that it has no list of some kind.
var errNoSuchMethod = errors.New("the method is not found")

// A fetch reads one list from the server, for one owner.
type fetch struct {
	*MCP
	query  Query
	server *session.Server

	items []jsontext.Value
	bytes int
	// holdsLarge is set once the fetch has its turn as a large list.
	holdsLarge bool
}

func (m *MCP) fetch(q Query, owner string) (*snapshot, *mcpcore.Error) {
	f := &fetch{MCP: m, query: q}
	defer f.close()
	got, err := f.run(owner)
	if err != nil {
		if f.server != nil && !errors.Is(err, errDenied) && f.server.Stateless {
			m.sessions.Forget(m.ownerOf(q.Caller)) // it may be another server by now
		}
		return nil, m.explain(q.Kind.Method, err)
	}
	if q.Kind == mcpcore.ToolList {
		m.noteChanges(owner, m.find(q.Kind, owner), got)
	}
	return got, nil
}

func (f *fetch) close() {
	if f.holdsLarge {
		f.lists.large.Release(1)
	}
}

// explain keeps the whole cause for the log, and tells the client only what is safe.
func (m *MCP) explain(method string, cause error) *mcpcore.Error {
	if missing, ok := errors.AsType[tokenError](cause); ok {
		return missing.failure
	}
	if errors.Is(cause, errBusy) {
		return mcpcore.Shed.Errorf("%s was not sent %s: %v", m.title(), method, errBusy).CausedBy(cause).After(time.Second)
	}
	reason, safe := errors.AsType[listError](cause)
	if !safe {
		reason = "it is down, or does not speak MCP"
	}
	return mcpcore.UpstreamUnavailable.Errorf("%s did not answer %s: %v", m.title(), method, reason).CausedBy(cause).After(time.Second)
}

func (f *fetch) run(owner string) (_ *snapshot, err error) {
	defer panics.Catch(&err)
	if err := f.shakeHands(f.ownerOf(f.query.Caller)); err != nil {
		return nil, err
	}
	got := &snapshot{asked: time.Now(), ttl: legacyTTL}
	if offers(f.server, f.query.Kind) {
		ctx, cancel := context.WithTimeout(f.lifetime, fetchTimeout)
		defer cancel()
		if err := f.readPages(ctx, got); err != nil {
			return nil, err
		}
	}

	hash := sha256.New()
	for _, item := range f.items {
		hash.Write(item)
	}
	digest := [32]byte(hash.Sum(nil))
	got.contents, got.weight = f.lists.equalTo(digest, f.query.Kind, owner)
	if got.contents == nil {
		got.contents = f.build(f.query.Kind, owner, f.items)
		got.contents.digest, got.weight = digest, got.contents.weight
		f.logFlaws(f.query.Kind, owner, got.contents)
	}
	got.public = got.public && f.options.Command == nil // each process has a state of its own
	return got, nil
}

func (f *fetch) shakeHands(owner string) error {
	request := f.requestFor(f.query.Caller, f.query.Address)
	answered, err := f.authorize(f.lifetime, request)
	if err != nil {
		return err
	}
	server, err := f.sessions.Open(f.lifetime, owner, session.HeadersOf(request))
	if status, ok := errors.AsType[*session.StatusError](err); ok {
		answered(status.Status)
		return statusError(status.Status)
	}
	if errors.Is(err, session.ErrFull) {
		return errBusy
	}
	if err != nil {
		if text := request.Scrub(err.Error()); text != err.Error() { // it quotes the server, which quoted the request
			return errors.New(text)
		}
		return err
	}
	server.Instructions = string(request.Scrubber().ScrubBody(http.StatusOK, []byte(server.Instructions)))
	f.server = &server
	if owner == gateway {
		f.noteInstructions(server.Instructions)
	}
	return nil
}

func statusError(status int) error {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return errDenied
	case status/100 == 3:
		return listError("it redirects to another URL, as some do over a trailing slash")
	}
	return listError(fmt.Sprintf("it answered with HTTP status %d", status))
}

func offers(server *session.Server, kind mcpcore.ListKind) bool {
	switch kind {
	case mcpcore.ToolList: // some servers forget to declare their tools
		return true
	case mcpcore.PromptList:
		return server.Prompts
	}
	return server.Resources
}

// A page is the part of a list's result that every kind has.
type page struct {
	NextCursor *string  `json:"nextCursor"`
	TTLMs      *float64 `json:"ttlMs"`
	CacheScope string   `json:"cacheScope"`
}

// readPages collects the items. The list lives as long as its shortest-lived page, and is public only if all are.
func (f *fetch) readPages(ctx context.Context, got *snapshot) error {
	var cursor jsontext.Value
	got.ttl, got.public = maxTTL, true
	for range maxListPages {
		request := outgoing{method: f.query.Kind.Method}
		request.params.Add("cursor", cursor)
		result, err := f.ask(ctx, request)
		if errors.Is(err, errNoSuchMethod) && cursor == nil {
			got.ttl, got.public = legacyTTL, false
			return nil
		}
		if err != nil {
			return err
		}

		var p page
		items := mcpcore.Select(result, []string{f.query.Kind.Member})
		if json.Unmarshal(result, &p, mcpcore.Lenient...) != nil || items.Kind() != '[' && items.Kind() != 'n' {
			return errBadList
		}
		for item := range mcpcore.Items(items) {
			if f.items = append(f.items, item); len(f.items) > maxListItems {
				return errTooLarge
			}
		}
		if !f.server.Version.Modern() { // which defines neither, though the Go SDK sends its defaults
			p.TTLMs, p.CacheScope = nil, ""
		}
		got.ttl, got.public = min(got.ttl, p.ttl()), got.public && p.CacheScope == "public"
		// Only the modern version counts "" as a cursor.
		if p.NextCursor == nil || *p.NextCursor == "" && !f.server.Version.Modern() {
			return nil
		}
		if next := mcpcore.String(*p.NextCursor); !bytes.Equal(next, cursor) {
			cursor = next
			continue
		}
		return listError("it gives the same page again and again")
	}
	return errTooLarge
}

func (p page) ttl() time.Duration {
	if p.TTLMs == nil {
		return legacyTTL
	}
	return time.Duration(min(max(*p.TTLMs, 0), float64(maxTTL.Milliseconds()))) * time.Millisecond
}

// ask sends a request of the gateway's own making, and returns its result.
func (f *fetch) ask(ctx context.Context, message outgoing) (jsontext.Value, error) {
	message.id = rand.Text()
	request := f.newRequest(f.server, message, f.query.Caller, f.query.Address)
	request.Headers.Add(PathTokenHeader, f.query.PathToken)
	answered, err := f.authorize(ctx, request)
	if err != nil {
		return nil, err
	}
	response := f.Send(ctx, request)
	defer response.Body.Close()
	answered(response.Status)
	switch response.Delivery {
	case upstream.Answered:
	case upstream.Busy:
		return nil, errBusy
	case upstream.TimedOut:
		return nil, errSlow
	default:
		return nil, errors.New(request.Scrub(response.Cause))
	}

	body, err := f.readBody(ctx, response)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errSlow
	}
	if err != nil {
		return nil, err
	}
	answer, err := responseIn(upstream.Response{Headers: response.Headers, Body: request.Scrubber().ScrubBody(response.Status, body)})
	failure := mcpcore.Select(answer, []string{"error"})
	switch {
	case mcpcore.SelectText(failure, []string{"code"}) == fmt.Sprint(mcpcore.MethodNotFound.Code):
		return nil, errNoSuchMethod
	case response.Status/100 != 2:
		return nil, statusError(response.Status)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errBadList, err)
	case failure.Kind() == '{':
		return nil, fmt.Errorf("%w: %.300s", listError("it answered with an error"), printable.Line(request.Scrub(mcpcore.SelectText(failure, []string{"message"}))))
	}
	return mcpcore.Select(answer, []string{"result"}), nil
}

// readBody returns a whole body or, of an event stream, the response.
func (f *fetch) readBody(ctx context.Context, response relay.Response) ([]byte, error) {
	if (upstream.Response{Headers: response.Headers}).Length() > maxListBytes {
		return nil, errTooLarge
	}
	isStream := mcpcore.IsEventStream(response.Headers.Get("content-type"))
	var events mcpcore.EventStream
	var body []byte
	for part := make([]byte, 16<<10); ; {
		n, readErr := response.Body.Read(part)
		if err := f.count(ctx, n); err != nil {
			return nil, err
		}
		if !isStream {
			body = append(body, part[:n]...)
		} else if found := events.Add(part[:n]); found != nil {
			return found, nil
		}
		switch {
		case readErr == io.EOF && isStream:
			return events.End(), nil
		case readErr == io.EOF:
			return body, nil
		case readErr != nil:
			return nil, cmp.Or(ctx.Err(), readErr)
		}
	}
}

// count holds the list to its size, and waits its turn once it is large.
func (f *fetch) count(ctx context.Context, bytes int) error {
	f.bytes += bytes
	if f.bytes > maxListBytes {
		return errTooLarge
	}
	if f.bytes > largeListBytes && !f.holdsLarge {
		if err := f.lists.large.Acquire(ctx, 1); err != nil {
			return err
		}
		f.holdsLarge = true
	}
	return nil
}
