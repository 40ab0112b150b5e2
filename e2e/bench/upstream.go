package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"mcpgate/internal/testkit/fake"
)

const (
	keyPrefix    = "kw_agent_"
	receiptBytes = 200
	// endMarker ends every response, so a reply that contains it is complete.
	endMarker = "end-of-answer"
)

// serveUpstream is a Platform API that does as little as it can: unlike a
// [fake.Upstream], it takes no lock and records nothing. A search for a number
// returns that many bytes.
func serveUpstream(l net.Listener, _ string) error {
	respond := func(w http.ResponseWriter, r *http.Request, data string) {
		if authorized(w, r) {
			writeJSON(w, `{"data":`, data, `}`)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+fake.IdentifyPath, func(w http.ResponseWriter, r *http.Request) {
		id := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "+keyPrefix)
		respond(w, r, fmt.Sprintf(`{"actor":{"type":"agent","id":%q,"agentId":%[1]q,"operatorId":"op"},"policy":{"canBid":true,"canPublish":true,"allowDynamicPricing":false}}`, id))
	})
	mux.HandleFunc("GET /products", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Query().Get("q"))
		respond(w, r, products(size))
	})
	mux.HandleFunc("POST /agent/", func(w http.ResponseWriter, r *http.Request) { respond(w, r, products(receiptBytes)) })
	mux.HandleFunc("POST /mcp/", serveMCP)
	return http.Serve(l, mux)
}

// authorized responds with a 401 unless r has a caller's key.
func authorized(w http.ResponseWriter, r *http.Request) bool {
	ok := strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "+keyPrefix)
	if !ok {
		http.Error(w, `{"error":{"code":"unauthorized"}}`, http.StatusUnauthorized)
	}
	return ok
}

func writeJSON(w http.ResponseWriter, parts ...string) {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(length))
	for _, part := range parts {
		_, _ = io.WriteString(w, part)
	}
}

var rendered sync.Map // by size

// products is a JSON object of about size bytes, as full of quotes as real ones are.
func products(size int) string {
	if known, ok := rendered.Load(size); ok {
		return known.(string)
	}
	var text strings.Builder
	text.WriteString(`{"products":[`)
	for n := 0; text.Len() < size-100; n++ {
		fmt.Fprintf(&text, `{"id":"prod_%06d","title":"A prompt kit for reviewing code","category":"prompt_kits","priceCents":%d,"tags":["go","review"]},`, n, 100+n%900)
	}
	whole := strings.TrimSuffix(text.String(), ",") + `],"next":"` + endMarker + `"}`
	rendered.Store(size, whole)
	return whole
}
