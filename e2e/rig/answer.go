package rig

import (
	"io"
	"net/http"
	"strconv"
)

// OK is the answer of an upstream that has no script.
var OK = JSON(http.StatusOK, `{"data":{"ok":true}}`)

// JSON answers with a JSON body.
func JSON(status int, body string) http.HandlerFunc { return Body(status, "application/json", body) }

// Body answers with a Content-Length.
func Body(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		Chunked(status, contentType, body)(w, r)
	}
}

// Chunked answers without a Content-Length.
func Chunked(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		w.(http.Flusher).Flush()
		_, _ = io.WriteString(w, body) // The gateway hangs up on an answer that is too large.
	}
}

// Reset drops the connection without an answer.
func Reset(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Hold delays each answer until release is closed, and reports each arrival.
func Hold(answer http.HandlerFunc) (held http.HandlerFunc, arrived <-chan struct{}, release chan<- struct{}) {
	arrivals, released := make(chan struct{}, 4096), make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		arrivals <- struct{}{}
		select {
		case <-released:
			answer(w, r)
		case <-r.Context().Done():
		}
	}, arrivals, released
}
