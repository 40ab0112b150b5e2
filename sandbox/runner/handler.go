package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/httpserver"
	"mcpgate/sandbox"
)

const (
	slots       = 4
	maxJobBytes = 8 << 20 // the description of a job, without its files
)

// Options configure a runner.
type Options = sandbox.Options

type service struct {
	machine func() (*sandbox.Machine, error)
	free    chan int // the slots not in use
	log     *slog.Logger
}

// Serve serves [NewHandler] on l until serving ends, and lets running jobs finish until draining ends.
// It returns only once the processes and files of every job are gone.
func Serve(serving, draining context.Context, l net.Listener, o Options) error {
	handler := NewHandler(o)
	// Closing the server does not wait for handlers, so each holds a read lock that the deferred write lock waits for.
	var jobs sync.RWMutex
	defer jobs.Lock()
	return httpserver.Serve(serving, draining, l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		jobs.RLock()
		defer jobs.RUnlock()
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(draining, cancel)() // closing the server does not close a job's stream
		handler.ServeHTTP(w, r.WithContext(ctx))
	}))
}

// NewHandler returns the runner's service, to be served on a Unix socket that only its client can reach.
// It runs four jobs at once; others wait. A client that disconnects ends its job.
// A handler returns only once its job's processes and files are gone.
func NewHandler(o Options) http.Handler {
	s := &service{free: make(chan int, slots), log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	s.machine = sync.OnceValues(func() (*sandbox.Machine, error) { return sandbox.Probe(o) })
	for slot := range slots {
		s.free <- slot
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /info", s.serveInfo)
	mux.HandleFunc("POST /run", s.serveRun)
	return mux
}

func (s *service) serveInfo(w http.ResponseWriter, _ *http.Request) {
	machine, err := s.machine()
	if err != nil {
		respond(w, Info{Unavailable: err.Error()})
		return
	}
	respond(w, Info{Sandbox: machine.Kind, Node: machine.Node, Python: machine.Python, PythonABI: machine.PythonABI, Libc: machine.Libc})
}

func (s *service) serveRun(w http.ResponseWriter, r *http.Request) {
	job, parts, err := receive(r)
	if err != nil {
		refuse(w, r, http.StatusBadRequest, err)
		return
	}
	var extractError string
	sb, slot, err := s.acquire(r.Context())
	if err == nil {
		defer s.release(sb, slot) // after the response, which need not wait for the files to be deleted
		extractError, err = receiveInputs(r, sb, job, parts)
	}
	if err != nil {
		s.logFailure(r.Context(), err)
		refuse(w, r, http.StatusServiceUnavailable, err)
		return
	}
	conn, err := upgrade(w)
	if err != nil {
		s.logFailure(r.Context(), err)
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })

	client, last := newStream(conn), event{Report: Report{ExtractError: extractError}}
	if extractError == "" {
		last.Report.Steps, err = sb.Run(ctx, job.Steps, job.Deadline, client.dialogue(ctx, cancel))
	}
	if err != nil {
		s.logFailure(ctx, err)
		last.Failure = err.Error()
	}
	if client.send(last) == nil && err == nil && r.URL.Query().Has(workQuery) {
		if err := client.sendWork(sb.Dir); err != nil {
			s.log.Error("a job's files could not be sent", "error", describe(err, sb.Dir))
		}
	}
}

func (s *service) logFailure(ctx context.Context, err error) {
	if ctx.Err() == nil {
		s.log.Error("a job could not be run", "error", err)
	}
}

func receive(r *http.Request) (job Job, parts *multipart.Reader, err error) {
	parts, err = r.MultipartReader()
	if err != nil {
		return job, nil, err
	}
	part, err := parts.NextPart()
	if err != nil {
		return job, nil, err
	}
	if err := json.UnmarshalRead(io.LimitReader(part, maxJobBytes), &job); err != nil {
		return job, nil, fmt.Errorf("read the job: %w", err)
	}
	return job, parts, job.check()
}

func (s *service) acquire(ctx context.Context) (sb *sandbox.Sandbox, slot int, _ error) {
	machine, err := s.machine()
	if err != nil {
		return nil, 0, err
	}
	select {
	case slot = <-s.free:
	case <-ctx.Done():
		return nil, 0, context.Cause(ctx)
	}
	sb, err = machine.NewSandbox(slot)
	if err != nil {
		s.free <- slot
	}
	return sb, slot, err
}

func receiveInputs(r *http.Request, sb *sandbox.Sandbox, job Job, parts *multipart.Reader) (extractError string, _ error) {
	inputErr := job.writeInputs(sb.Dir, parts)
	// The stream begins where the body ends.
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return "", fmt.Errorf("receive the inputs: %w", err)
	}
	if isMachineFault(inputErr) {
		return "", inputErr
	} else if inputErr != nil {
		return describe(inputErr, sb.Dir), nil
	}
	return "", nil
}

func (s *service) release(sb *sandbox.Sandbox, slot int) {
	if err := sb.Close(); err != nil {
		s.log.Error("a scratch folder could not be removed", "folder", sb.Dir, "error", err)
	}
	s.free <- slot
}

func respond(w http.ResponseWriter, info Info) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, info) // a failure reaches the client as a response that it cannot read
}

// refuse reads the rest of the request first, or the client would see a broken pipe in place of the reason.
func refuse(w http.ResponseWriter, r *http.Request, status int, reason error) {
	_, err := io.Copy(io.Discard, r.Body)
	http.Error(w, errors.Join(reason, err).Error(), status)
}
