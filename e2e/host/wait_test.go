package host_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestWaitsLeaveRoomForWorkAndEndWhenTheHostStops(t *testing.T) {
	t.Parallel()
	gw := newDeployment(t).run(t, "--host", "--max-in-flight", "8")
	// wait starts one call too many, and returns once the host has refused it.
	wait := func(client rig.Client, allowed int) <-chan string {
		results := make(chan string, allowed+1)
		for range allowed + 1 {
			go func() {
				reply, err := client.Try(t.Context(), http.MethodPost, strings.NewReader(rig.ToolCall("host.msg.wait", `{"timeout_s":25}`)))
				results <- fmt.Sprint(reply.Error, reply.Text, err)
			}()
		}
		testkit.Contains(t, <-results, "concurrency_exceeded")
		return results
	}
	id, key := newTenant(t, gw)
	second, third := gw.Client().SignUp(t), gw.Client().SignUp(t)
	due := time.Now().Add(25 * time.Second)
	woken, stopped := wait(gw.Client().Key(key), 3), wait(second, 1)
	wait(third, 0)

	third.Call(t, "host.msg.send", fmt.Sprintf(`{"to":[%q],"body":"wake up"}`, id)).OK(t)
	for range 3 {
		testkit.Contains(t, <-woken, "wake up")
	}
	gw.Signal(syscall.SIGTERM)
	if code := gw.Wait(t); code != 0 {
		t.Errorf("the gateway ended with %d", code)
	}
	testkit.Contains(t, <-stopped, `"messages":[]`)
	if time.Now().After(due) {
		t.Error("the wait ran to its timeout")
	}
}
