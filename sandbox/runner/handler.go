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
	"strconv"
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
		handler.ServeHTTP(w, r)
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
	var report Report
	sb, slot, err := s.acquire(r.Context())
	if err == nil {
		defer s.release(sb, slot) // after the response, which need not wait for the files to be deleted
		report, err = run(r, sb, job, parts)
	}
	if err != nil {
		if r.Context().Err() == nil {
			s.log.Error("a job could not be run", "error", err)
		}
		refuse(w, r, http.StatusServiceUnavailable, err)
		return
	}
	if r.URL.Query().Has(workQuery) {
		s.respondWithWork(w, report, sb.Dir)
	} else {
		respond(w, report)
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

func run(r *http.Request, sb *sandbox.Sandbox, job Job, parts *multipart.Reader) (Report, error) {
	inputErr := job.writeInputs(sb.Dir, parts)
	// The server notices a client disconnecting only once the body has been read.
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return Report{}, fmt.Errorf("receive the inputs: %w", err)
	}
	if isMachineFault(inputErr) {
		return Report{}, inputErr
	} else if inputErr != nil {
		return Report{ExtractError: describe(inputErr, sb.Dir)}, nil
	}
	steps, err := sb.Run(r.Context(), job.Steps, job.Deadline)
	return Report{Steps: steps}, err
}

func (s *service) release(sb *sandbox.Sandbox, slot int) {
	if err := sb.Close(); err != nil {
		s.log.Error("a scratch folder could not be removed", "folder", sb.Dir, "error", err)
	}
	s.free <- slot
}

// respond sends the whole response now, so that the client does not wait for the handler to return.
func respond[T any](w http.ResponseWriter, value T) {
	body, _ := json.Marshal(value) // a failure reaches the client as a response that it cannot read
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // fails only if the client has gone
	_ = http.NewResponseController(w).Flush()
}

// refuse reads the rest of the request first, or the client would see a broken pipe in place of the reason.
func refuse(w http.ResponseWriter, r *http.Request, status int, reason error) {
	_, err := io.Copy(io.Discard, r.Body)
	http.Error(w, errors.Join(reason, err).Error(), status)
}
