package host

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
)

// This is not parallel, since the queue is the process's.
func TestOnlyLargeArgumentsQueue(t *testing.T) {
	c := signUp(t, start(t, Options{}))
	c.publish("wide", "echo", `{"schema":{}}`).ok()
	large := `{"a":"` + strings.Repeat("x", 20<<10) + `"}`

	release, _ := api.AwaitRoom(t.Context(), 2<<20)
	c.run("wide", `{}`).ok()
	for name, arguments := range map[string]string{"wide": large, "host.tool.call": `{"name":"none","args":` + large + `}`} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := c.host.run(ctx, &call{request: readRequest(c.header), name: name, arguments: jsontext.Value(arguments)}, c.host.parts.Find(name))
		if ctx.Err() == nil {
			t.Errorf("%s did not wait: %v", name, err)
		}
		cancel()
	}
	release()
	c.run("wide", large).ok()
}
