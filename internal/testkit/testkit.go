// Package testkit holds what tests of any package need: waiting for a
// condition, skipping for a missing prerequisite, running a process, the mcpgate
// binary, certificates and files. Package fake has the servers that mcpgate
// calls, and package redistest has Redis.
//
// None of the three imports the product, so every package's tests can use them.
package testkit

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Timeout bounds every wait. It is long because only a failing test uses it up.
const Timeout = time.Minute

// Eventually waits until condition returns true, and stops the test with a
// failure if that takes longer than [Timeout]. what completes "waiting until".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	// Not t.Context, which is already canceled while a test's cleanup runs.
	if err := Poll(context.Background(), condition); err != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Poll is [Eventually] for a program that is not a test. It returns an error
// when [Timeout] has passed or ctx has ended.
func Poll(ctx context.Context, condition func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	for !condition() {
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

// InCI reports whether the variable CI is set, which promises that every
// prerequisite of the tests is installed.
func InCI() bool { return os.Getenv("CI") != "" }

// SkipOutsideCI stops a test whose prerequisite is missing. The test is skipped
// on a developer's machine, and fails in CI.
func SkipOutsideCI(t testing.TB, format string, args ...any) {
	t.Helper()
	if InCI() {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// NeedProgram returns the path of a program on PATH, or calls [SkipOutsideCI].
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		SkipOutsideCI(t, "this test needs %s on PATH", name)
	}
	return path
}

// Contains fails the test for each part that text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
