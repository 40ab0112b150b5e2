package bridge

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// listTTL is how long the gateway lets clients cache a tool list.
const listTTL = time.Minute

// A tool holds the parts of a tool's definition that the bridge uses.
type tool struct {
	readOnly, takesKey bool
	mirrored           []mcpcore.MirroredArgument
}

// A toolCache is the bridge's own copy of tools/list, since a host may call a tool
// without having listed it.
type toolCache struct {
	fetches singleflight.Group

	mu      sync.Mutex
	byName  map[string]*tool
	expires time.Time
}

// find returns nil for a tool that is not listed. If the list cannot be refreshed,
// it uses the last one.
func (l *toolCache) find(ctx context.Context, conn *client.Conn, name string) *tool {
	// Other calls may be waiting for the same fetch, so cancelling this call does not stop it.
	refreshed := l.fetches.DoChan("", func() (any, error) { return nil, l.refresh(context.WithoutCancel(ctx), conn) })
	select {
	case <-ctx.Done():
	case <-refreshed:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.byName[name], l.byName[catalog.PortableName(name)])
}

func (l *toolCache) refresh(ctx context.Context, conn *client.Conn) error {
	l.mu.Lock()
	fresh := time.Now().Before(l.expires)
	l.mu.Unlock()
	if fresh {
		return nil
	}
	definitions, err := conn.ListTools(ctx)
	if err != nil {
		return err
	}
	byName := map[string]*tool{}
	for _, d := range definitions {
		name := client.Text(d, "name")
		t := &tool{
			readOnly: client.Member(d, "annotations", "readOnlyHint").Kind() == 't',
			takesKey: client.Member(d, "inputSchema", "properties", keyArgument) != nil,
			mirrored: client.MirroredArguments(client.Member(d, "inputSchema")),
		}
		portable := catalog.PortableName(name)
		byName[portable] = cmp.Or(byName[portable], t)
		byName[name] = t
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byName, l.expires = byName, time.Now().Add(listTTL)
	return nil
}

func (l *toolCache) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expires = time.Time{}
}
