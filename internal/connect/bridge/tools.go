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

// listLife is how long the gateway lets clients keep a list.
const listLife = time.Minute

// A tool is what the bridge needs of a definition.
type tool struct {
	readOnly, takesKey bool
	mirrored           []mcpcore.MirroredArgument
}

// A toolList is the bridge's own, since a host may call a tool without having listed it.
type toolList struct {
	fetches singleflight.Group

	mu      sync.Mutex
	byName  map[string]*tool
	expires time.Time
}

// find returns nil for a tool that is not listed. While the server gives no list, the last one serves.
func (l *toolList) find(ctx context.Context, conn *client.Conn, name string) *tool {
	select {
	case <-ctx.Done():
	case <-l.fetches.DoChan("", func() (any, error) { return nil, l.refresh(conn) }):
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.byName[name], l.byName[catalog.PortableName(name)])
}

func (l *toolList) refresh(conn *client.Conn) error {
	l.mu.Lock()
	fresh := time.Now().Before(l.expires)
	l.mu.Unlock()
	if fresh {
		return nil
	}
	definitions, err := conn.ListTools(context.Background()) // other calls may be waiting for it
	if err != nil {
		return err
	}
	byName := map[string]*tool{}
	for _, d := range definitions {
		name, t := client.Text(d, "name"), &tool{
			readOnly: client.Member(d, "annotations", "readOnlyHint").Kind() == 't',
			takesKey: client.Member(d, "inputSchema", "properties", keyArgument) != nil,
			mirrored: client.Mirrored(client.Member(d, "inputSchema")),
		}
		portable := catalog.PortableName(name)
		byName[portable] = cmp.Or(byName[portable], t)
		byName[name] = t
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byName, l.expires = byName, time.Now().Add(listLife)
	return nil
}

func (l *toolList) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expires = time.Time{}
}
