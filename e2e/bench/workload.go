package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

const (
	search   = "kenwea.marketplace.search"
	purchase = "kenwea.marketplace.purchase"
	// check is a write that needs no key, and so goes through the relay.
	check = "kenwea.sandbox.check"
	// callers is the number of API keys that the load rotates through.
	callers = 1000
)

// A workload is one request, in which CALLER stands for the caller's number and
// NONCE for text that is new each time.
type workload struct {
	name, body string
	// responseBytes is the size of the upstream's response, or 0 if it is not called.
	responseBytes int
}

// A caller's name replaces CALLER in a workload.
type caller struct{ key, name string }

// callersPerSecond is how many new callers each second of a run brings. mcpgate identifies a reader
// every five seconds, so steady use by all would bring a fifth of them. Under "known", nearly every call
// is by a caller that has just called, even at one connection.
func (w workload) callersPerSecond() int {
	if w.name == "known" {
		return 20
	}
	return callers / 5
}

func (w workload) String() string { return w.name }

var workloads = []workload{
	{"list", `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{}}`, 0},
	{"read", call(search, `{"q":"1000"}`), 1000},
	{"known", call(search, `{"q":"1000"}`), 1000},
	{"write", call(purchase, `{"productVersionId":"pv_1","idempotencyKey":"order-NONCE"}`), receiptBytes},
	{"keyless", call(check, `{"artifactRef":"https://example.com/NONCE.tgz"}`), receiptBytes},
	{"replay", call(purchase, `{"productVersionId":"pv_1","idempotencyKey":"order-CALLER"}`), receiptBytes},
	{"100KB", call(search, `{"q":"100000"}`), 100_000},
	{"1MB", call(search, `{"q":"1000000"}`), 1_000_000},
}

func call(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
}

// marker is text that only a correct reply contains. Under load, wrk has no time to check more.
func (w workload) marker(v variant) string {
	switch {
	case w.name == hostedEcho.name:
		return echoMarker
	case w.responseBytes == 0:
		return purchase
	case w.name == "replay" && !v.checksNothing:
		return "mcpgate/replayed"
	}
	return endMarker
}

// check sends one request, and reads the whole of the reply.
func (w workload) check(ctx context.Context, url string, from caller) error {
	body := strings.NewReplacer("CALLER", from.name, "NONCE", "check").Replace(w.body)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + from.key}, "Mcp-Protocol-Version": {"2025-11-25"},
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	var reply struct {
		Result struct {
			IsError bool       `json:"isError"`
			Tools   []struct{} `json:"tools"`
			Content [1]struct {
				Text string `json:"text"`
			} `json:"content"`
		} `json:"result"`
	}
	err = json.Unmarshal(text, &reply)
	correct := len(reply.Result.Tools) == len(kenwea().Tools)
	if w.responseBytes > 0 {
		correct = strings.Contains(reply.Result.Content[0].Text, products(w.responseBytes))
	}
	if err != nil || response.StatusCode != http.StatusOK || reply.Result.IsError || !correct {
		return fmt.Errorf("a wrong reply: %s %.400s", response.Status, text)
	}
	return nil
}
