package sources

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/testkit"
)

func TestACallIsShedWhileAllProcessesAreBusy(t *testing.T) {
	t.Parallel()
	g := start(t, "", commandSource("c", "", "maxProcesses: 1"))
	done := make(chan struct{})
	go func() {
		defer close(done)
		g.alice.Call(t, "c_slow", `{"ms":1500}`)
	}()
	g.Await(t, "alice's call is under way", func() bool { return strings.Contains(g.Log(), "slow has started") })

	const write = `{"idempotencyKey":"a-key-of-bobs-own"}`
	shed := g.bob.Call(t, "c_count", write).Fails(t, http.StatusOK, "backpressure_shed")
	testkit.Contains(t, shed.Detail, "are busy", "not sent")
	testkit.Contains(t, strings.ToLower(shed.Body), "retry")
	<-done
	equal(t, g.bob.Call(t, "c_count", write).OK(t).Text, "1")
}
