// Package panics keeps a bug in the work for one request from ending the process. An adapter
// recovers only on the request's own goroutine, so each goroutine that a request starts needs this.
package panics

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// Catch must be deferred. It replaces a panic with an error that has its value and its stack.
func Catch(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
	}
}

// A WaitGroup is a [sync.WaitGroup] that passes the panics of its goroutines on to the one that waits.
type WaitGroup struct {
	running sync.WaitGroup
	mu      sync.Mutex
	caught  error
}

// Go runs work in a goroutine.
func (g *WaitGroup) Go(work func()) {
	g.running.Go(func() {
		var err error
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.caught = errors.Join(g.caught, err)
		}()
		defer Catch(&err)
		work()
	})
}

// Wait returns when all of the goroutines have, and panics if any of them did.
func (g *WaitGroup) Wait() {
	g.running.Wait()
	if g.caught != nil {
		panic(g.caught)
	}
}
