package runner

import (
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
)

// maxAnswer is far above any honest report. It keeps a subverted runner from filling the signer's memory.
const maxAnswer = 16 << 20

// Client talks to a runner. An error from it means that nothing is known of the job, not that the job did wrong.
type Client struct {
	http *http.Client
}

// NewClient returns a client of the runner that listens on a Unix socket.
func NewClient(socket string) *Client {
	return &Client{http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, // so that a restarted runner is never met on a stale connection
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
	return call[Info](c, req)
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
	go func() { w.CloseWithError(send(parts, job)) }()
	return call[Report](c, req)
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

func call[T any](c *Client, req *http.Request) (answer T, err error) {
	resp, err := c.http.Do(req)
	if err != nil {
		return answer, fmt.Errorf("reach the runner: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return answer, fmt.Errorf("the runner answered %s: %s", resp.Status, strings.TrimSpace(string(reason)))
	}
	if err := json.UnmarshalRead(io.LimitReader(resp.Body, maxAnswer), &answer); err != nil {
		return answer, fmt.Errorf("read the runner's answer: %w", err)
	}
	return answer, nil
}
