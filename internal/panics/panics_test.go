package panics_test

import (
	"sync/atomic"
	"testing"

	"mcpgate/internal/panics"
	"mcpgate/internal/testkit"
)

func buggy() { panic("a bug") }

func TestWaitPassesOnAPanicOnceAllHaveEnded(t *testing.T) {
	var ended atomic.Int64
	run := func(first func()) (err error) {
		defer panics.Catch(&err)
		var group panics.WaitGroup
		group.Go(first)
		for range 10 {
			group.Go(func() { ended.Add(1) })
		}
		group.Wait()
		return nil
	}
	if err := run(func() {}); err != nil {
		t.Fatal(err)
	}
	err := run(buggy)
	if err == nil || ended.Load() != 20 {
		t.Fatalf("%d of 20 ended, and the error is %v", ended.Load(), err)
	}
	testkit.Contains(t, err.Error(), "a bug", "panics_test.buggy")
}
