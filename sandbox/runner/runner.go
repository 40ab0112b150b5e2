// Package runner serves the sandbox over a Unix socket, so that untrusted code runs under a process that holds none
// of the client's secrets. A [Client] sends a job's files and steps, and gets back what the sandbox observed.
//
// [Serve] is the server, and [StartProcess] runs it as a child process.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/archive"
	"mcpgate/sandbox"
)

// Input is one file or package that a job needs.
type Input struct {
	Path    string // relative to the scratch folder: work, or something under it
	Archive bool   // an npm tarball to unpack at Path, rather than a file to put there
	Zip     bool   // likewise, a zip such as a wheel
	File    string `json:"-"` // the client's local file; its bytes are streamed and its name is not sent
}

// Job is some files and the steps to run on them. All steps run, in order, even after one fails.
type Job struct {
	InputLimit archive.Budget // on all inputs together, after unpacking; zero for the default
	Inputs     []Input
	Steps      []sandbox.Step
	Deadline   time.Time // for all steps together; see [sandbox.Sandbox.Run]
	// CopyWorkTo, if set, is an empty folder of the client's. It gets what the steps leave in the work folder.
	CopyWorkTo string `json:"-"`
	// Dialogue stays in the client, and is called from [Client.Run]. Only interactive steps need it.
	Dialogue sandbox.Dialogue `json:"-"`
}

// Report is the outcome of a job.
type Report struct {
	ExtractError string // why the inputs could not be put in place; no step ran
	Steps        []sandbox.StepResult
}

// Info says what a runner can do.
type Info struct {
	Unavailable  string // why nothing can run here; empty if the probe succeeded
	Sandbox      string // such as "landlock-abi6+seccomp"
	Node, Python string // versions such as "20.20.2", empty if absent
	PythonABI    string // such as "cp311"
	Libc         string // Python's: "musl", or such as "glibc 2.36"
}

// maxResponseBytes is far above any real report. It keeps a compromised runner from filling the client's memory.
const maxResponseBytes = 16 << 20

// Client talks to a runner. An error from it means that the job's outcome is unknown, not that the job misbehaved.
type Client struct {
	http *http.Client
}

// NewClient returns a client of the runner that listens on a Unix socket.
func NewClient(socket string) *Client {
	return &Client{http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, // a pooled connection would be stale after the runner restarts
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// Info asks what the runner can do.
func (c *Client) Info(ctx context.Context) (Info, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://runner/info", nil)
	if err != nil {
		return Info{}, err
	}
	resp, err := c.do(req, http.StatusOK)
	if err != nil {
		return Info{}, err
	}
	defer resp.Body.Close()
	var info Info
	if err := json.UnmarshalRead(io.LimitReader(resp.Body, maxResponseBytes), &info); err != nil {
		return Info{}, fmt.Errorf("read the runner's response: %w", err)
	}
	return info, nil
}

// Run waits for a slot and runs a job. Ending ctx ends the job.
func (c *Client) Run(ctx context.Context, job Job) (Report, error) {
	body, w := io.Pipe()
	defer body.Close()
	parts := multipart.NewWriter(w)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://runner/run", body)
	if err != nil {
		return Report{}, err
	}
	req.Header.Set("Content-Type", parts.FormDataContentType())
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", streamProtocol)
	if job.CopyWorkTo != "" {
		req.URL.RawQuery = workQuery
	}
	go func() { w.CloseWithError(send(parts, job)) }()
	resp, err := c.do(req, http.StatusSwitchingProtocols)
	if err != nil {
		return Report{}, err
	}
	defer resp.Body.Close()
	defer context.AfterFunc(ctx, func() { resp.Body.Close() })()
	conn, ok := resp.Body.(io.ReadWriter)
	if !ok {
		return Report{}, errors.New("the runner did not open a stream")
	}
	events := newStream(conn)
	report, err := events.follow(job.Dialogue)
	if err == nil && job.CopyWorkTo != "" {
		err = events.receiveWork(job.CopyWorkTo)
	}
	if err != nil {
		return Report{}, cmp.Or(ctx.Err(), err)
	}
	return report, nil
}

// send writes the job as the first part, then one part for each input.
func send(parts *multipart.Writer, job Job) error {
	part, err := parts.CreateFormField("job")
	if err != nil {
		return err
	}
	if err := json.MarshalWrite(part, job); err != nil {
		return err
	}
	for _, in := range job.Inputs {
		if err := sendFile(parts, in.File); err != nil {
			return err
		}
	}
	return parts.Close()
}

func sendFile(parts *multipart.Writer, name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	part, err := parts.CreateFormField("input")
	if err != nil {
		return err
	}
	_, err = io.Copy(part, f)
	return err
}

func (c *Client) do(req *http.Request, wantStatus int) (*http.Response, error) {
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("reach the runner: %w", err)
	}
	if resp.StatusCode != wantStatus {
		defer resp.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return nil, fmt.Errorf("the runner answered %s: %s", resp.Status, strings.TrimSpace(string(reason)))
	}
	return resp, nil
}
