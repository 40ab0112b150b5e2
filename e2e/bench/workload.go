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
	// callers take turns, each with a key of its own.
	callers = 1000
	// mcpgate identifies a reader every five seconds. Each second of a turn
	// brings this many whom it has not seen lately, as steady use by all would.
	callersPerSecond = callers / 5
)

// A workload is one request, in which CALLER stands for the caller's number and
// NONCE for text that is new each time.
type workload struct {
	name, body string
	// answer is the size of the upstream's answer, or 0 if it is not asked.
	answer int
}

func (w workload) String() string { return w.name }

var workloads = []workload{
	{"list", `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{}}`, 0},
	{"read", call(search, `{"q":"1000"}`), 1000},
	{"write", call(purchase, `{"productVersionId":"pv_1","idempotencyKey":"order-NONCE"}`), receiptBytes},
	{"replay", call(purchase, `{"productVersionId":"pv_1","idempotencyKey":"order-CALLER"}`), receiptBytes},
	{"100KB", call(search, `{"q":"100000"}`), 100_000},
	{"1MB", call(search, `{"q":"1000000"}`), 1_000_000},
}

func call(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
}

// mark is text that only a right reply holds. It is what the load can afford to look for.
func (w workload) mark(c contestant) string {
	switch {
	case w.answer == 0:
		return purchase
	case w.name == "replay" && c.name == "mcpgate":
		return "mcpgate/replayed"
	}
	return lastWord
}

// check sends one request, and reads the whole of the reply.
func (w workload) check(ctx context.Context, url string, caller int) error {
	body := strings.NewReplacer("CALLER", fmt.Sprint(caller), "NONCE", "check").Replace(w.body)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Authorization": {fmt.Sprint("Bearer ", keyPrefix, caller)}, "Mcp-Protocol-Version": {"2025-11-25"},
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
	right := len(reply.Result.Tools) == len(kenwea().Tools)
	if w.answer > 0 {
		right = strings.Contains(reply.Result.Content[0].Text, products(w.answer))
	}
	if err != nil || response.StatusCode != http.StatusOK || reply.Result.IsError || !right {
		return fmt.Errorf("a wrong reply: %s %.400s", response.Status, text)
	}
	return nil
}
