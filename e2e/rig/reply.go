package rig

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Reply is the gateway's response.
type Reply struct {
	Status int
	Proto  string
	Header http.Header
	// Closing is set by Connection: close.
	Closing bool
	Body    string

	// Result is the JSON-RPC result, and Code that of a JSON-RPC error.
	Result jsontext.Value
	Code   int
	// Text is the first content block of a tool's result.
	Text string
	// Error and Detail come from either form of error, and are empty on success.
	Error, Detail string
}

func readReply(resp *http.Response) (Reply, error) {
	body, err := io.ReadAll(resp.Body)
	r := Reply{Status: resp.StatusCode, Proto: resp.Proto, Header: resp.Header, Closing: resp.Close, Body: string(body)}

	var envelope struct {
		Result jsontext.Value `json:"result"`
		Error  struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
			Data    struct {
				Error  string `json:"error"`
				Detail string `json:"detail"`
			} `json:"data"`
		} `json:"error"`
	}
	var result struct {
		IsError bool `json:"isError"`
		Content []struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	// Not every reply is JSON-RPC, and not every result is a tool's. Fields that do not apply stay empty.
	_ = json.Unmarshal(body, &envelope)
	_ = json.Unmarshal(envelope.Result, &result)
	failure := envelope.Error.Data
	if len(result.Content) > 0 {
		r.Text = result.Content[0].Text
	}
	if result.IsError {
		_ = json.Unmarshal([]byte(r.Text), &failure)
	}
	r.Result, r.Code, r.Error, r.Detail = envelope.Result, envelope.Error.Code, failure.Error, failure.Detail
	if r.Error == "" && (result.IsError || r.Code != 0) {
		r.Error = cmp.Or(envelope.Error.Message, r.Text)
	}
	return r, err
}

func (r Reply) String() string { return fmt.Sprintf("%d %.500s", r.Status, r.Body) }

// Replayed reports whether the reply is a stored result.
func (r Reply) Replayed() bool { return r.Header.Get("Idempotent-Replayed") == "true" }

// OK fails the test unless the reply is a success.
func (r Reply) OK(t testing.TB) Reply {
	t.Helper()
	if r.Status != http.StatusOK || r.Result == nil || r.Error != "" {
		t.Fatalf("got %v, want a result", r)
	}
	return r
}

// Fails fails the test unless the reply is the named error with this status.
func (r Reply) Fails(t testing.TB, status int, name string) Reply {
	t.Helper()
	if r.Status != status || r.Error != name {
		t.Errorf("got %v, want %d %s", r, status, name)
	}
	return r
}
