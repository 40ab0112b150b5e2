// Package httpserver serves HTTP with a graceful shutdown.
package httpserver

import (
	"context"
	"net"
	"net/http"
	"time"
)

// Serve accepts requests on l until serving ends. It then waits for the open
// requests until draining ends, and closes the connections that remain.
// It returns an error only if the listener fails.
func Serve(serving, draining context.Context, l net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-serving.Done():
		_ = server.Shutdown(draining) // an error means only that draining ended first
		return nil
	}
}
