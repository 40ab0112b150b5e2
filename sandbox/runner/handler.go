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
type Options struct {
	Dir    string // scratch folders go here; see [sandbox.NewHost]
	Limits sandbox.Limits
	Log    *slog.Logger
}

type service struct {
	host func() (*sandbox.Host, error)
	free chan int // the slots not in use
	log  *slog.Logger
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

// NewHandler returns the runner's service, to be served on a Unix socket that only the signer can reach.
// It runs four jobs at once; others wait. A client that hangs up ends its job.
// A handler returns only once its job's processes and files are gone.
func NewHandler(o Options) http.Handler {
	s := &service{free: make(chan int, slots), log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	s.host = sync.OnceValues(func() (*sandbox.Host, error) { return sandbox.NewHost(o.Dir, o.Limits, s.log) })
	for slot := range slots {
		s.free <- slot
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /info", s.serveInfo)
	mux.HandleFunc("POST /run", s.serveRun)
	return mux
}

func (s *service) serveInfo(w http.ResponseWriter, _ *http.Request) {
	host, err := s.host()
	if err != nil {
		respond(w, Info{Unavailable: err.Error()})
		return
	}
	respond(w, Info{Sandbox: host.Kind, Node: host.Node, Python: host.Python})
}

func (s *service) serveRun(w http.ResponseWriter, r *http.Request) {
	job, parts, err := receive(r)
	if err != nil {
		refuse(w, r, http.StatusBadRequest, err)
		return
	}
	var report Report
	box, slot, err := s.acquire(r.Context())
	if err == nil {
		defer s.release(box, slot) // after the answer, which need not wait for the files to be deleted
		report, err = run(r, box, job, parts)
	}
	if err != nil {
		if r.Context().Err() == nil {
			s.log.Error("a job could not be run", "error", err)
		}
		refuse(w, r, http.StatusServiceUnavailable, err)
		return
	}
	respond(w, report)
}

func receive(r *http.Request) (job Job, parts *multipart.Reader, err error) {
	if parts, err = r.MultipartReader(); err != nil {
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

func (s *service) acquire(ctx context.Context) (box *sandbox.Box, slot int, _ error) {
	host, err := s.host()
	if err != nil {
		return nil, 0, err
	}
	select {
	case slot = <-s.free:
	case <-ctx.Done():
		return nil, 0, context.Cause(ctx)
	}
	if box, err = host.NewBox(slot); err != nil {
		s.free <- slot
	}
	return box, slot, err
}

func run(r *http.Request, box *sandbox.Box, job Job, parts *multipart.Reader) (Report, error) {
	placeErr := job.place(box.Dir, parts)
	// The server notices a client hanging up only once the body has been read.
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return Report{}, fmt.Errorf("receive the inputs: %w", err)
	}
	if isMachineFault(placeErr) {
		return Report{}, placeErr
	} else if placeErr != nil {
		return Report{ExtractError: describe(placeErr, box.Dir)}, nil
	}
	steps, err := box.Run(r.Context(), job.Steps)
	return Report{Steps: steps}, err
}

func (s *service) release(box *sandbox.Box, slot int) {
	if err := box.Close(); err != nil {
		s.log.Error("a scratch folder could not be removed", "folder", box.Dir, "error", err)
	}
	s.free <- slot
}

// respond sends the whole answer now, so that the client does not wait for the handler to return.
func respond[T any](w http.ResponseWriter, answer T) {
	body, _ := json.Marshal(answer) // a failure reaches the client as an answer that it cannot read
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
