package testkit

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// A recorder notes how a helper stopped its test.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) Fatalf(string, ...any) {
	r.outcome = "failed"
	runtime.Goexit()
}

func (r *recorder) Skipf(string, ...any) {
	r.outcome = "skipped"
	runtime.Goexit()
}

func outcomeOf(t *testing.T, test func(testing.TB)) string {
	r, done := &recorder{TB: t, outcome: "continued"}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	return r.outcome
}

func TestEventually(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, trueAtTry := range map[string]int{"continued": 3, "failed": -1} {
			tries := 0
			got := outcomeOf(t, func(t testing.TB) {
				Eventually(t, "it is true", func() bool {
					tries++
					return tries == trueAtTry
				})
			})
			if got != want || tries < 3 {
				t.Errorf("the test %s after %d tries, want that it %s", got, tries, want)
			}
		}
	})
}

func TestAMissingProgramFailsOnlyInCI(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for ci, want := range map[string]string{"": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		if got := outcomeOf(t, func(t testing.TB) { NeedProgram(t, "redis-server") }); got != want {
			t.Errorf("with CI=%q the test %s, want that it %s", ci, got, want)
		}
	}
}
