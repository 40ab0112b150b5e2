package fake

import (
	"io"
	"net/http"
	"strconv"
)

// OK is the default response of an [Upstream].
var OK = JSON(http.StatusOK, `{"data":{"ok":true}}`)

// JSON responds with a JSON body.
func JSON(status int, body string) http.HandlerFunc { return Body(status, "application/json", body) }

// Body responds with a Content-Length.
func Body(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		Chunked(status, contentType, body)(w, r)
	}
}

// Chunked responds without a Content-Length.
func Chunked(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		w.(http.Flusher).Flush()
		_, _ = io.WriteString(w, body) // The gateway hangs up on a response that is too large.
	}
}

// Reset drops the connection without a response.
func Reset(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// Hang never responds.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Hold delays each response until release is closed, and reports each arrival.
func Hold(respond http.HandlerFunc) (held http.HandlerFunc, arrived <-chan struct{}, release chan<- struct{}) {
	arrivals, released := make(chan struct{}, 4096), make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		arrivals <- struct{}{}
		select {
		case <-released:
			respond(w, r)
		case <-r.Context().Done():
		}
	}, arrivals, released
}
