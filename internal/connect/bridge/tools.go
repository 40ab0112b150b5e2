package bridge

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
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
	// wrapped is set when the tool is called through call_tool.
	wrapped bool
}

func readTool(definition jsontext.Value) *tool {
	return &tool{
		readOnly: client.Member(definition, "annotations", "readOnlyHint").Kind() == 't',
		takesKey: client.Member(definition, "inputSchema", "properties", keyArgument) != nil,
		mirrored: client.MirroredArguments(client.Member(definition, "inputSchema")),
	}
}

// A toolCache is the bridge's own copy of tools/list, since a host may call a tool
// without having listed it.
type toolCache struct {
	fetches singleflight.Group

	mu      sync.Mutex
	byName  map[string]*tool
	expires time.Time
	// searches is set if the endpoint has tools that only search_tools shows.
	searches bool
}

// find returns the tool that a tools/call runs, or nil if the endpoint does not show
// it. If the list cannot be refreshed, it uses the last one.
//
// For call_tool, that is the tool which it names. It accepts a key for any
// tool, but a key makes a retry safe only if the tool itself takes one.
func (l *toolCache) find(ctx context.Context, conn *client.Conn, message jsontext.Value) *tool {
	// Other calls may be waiting for the same fetch, so cancelling this call does not stop it.
	refreshed := l.fetches.DoChan("", func() (any, error) { return nil, l.refresh(context.WithoutCancel(ctx), conn) })
	select {
	case <-ctx.Done():
	case <-refreshed:
	}
	name := client.Text(message, "params", "name")
	t, searches := l.lookup(name)
	wrapped := searches && name == mcpcore.CallTool
	if wrapped {
		name = client.Text(message, "params", "arguments", "name")
		t, _ = l.lookup(name)
	}
	if t == nil && searches && name != "" {
		found, _ := conn.Search(ctx, name) // Without its definition, a call is only retried less.
		l.mu.Lock()
		l.add(found)
		l.mu.Unlock()
		t, _ = l.lookup(name)
	}
	if t != nil && wrapped {
		return &tool{readOnly: t.readOnly, takesKey: t.takesKey, wrapped: true}
	}
	return t
}

func (l *toolCache) lookup(name string) (_ *tool, searches bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.byName[name], l.byName[catalog.PortableName(name)]), l.searches
}

func (l *toolCache) refresh(ctx context.Context, conn *client.Conn) error {
	l.mu.Lock()
	fresh := time.Now().Before(l.expires)
	l.mu.Unlock()
	if fresh {
		return nil
	}
	list, err := conn.ListTools(ctx)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byName, l.searches, l.expires = map[string]*tool{}, list.IsSearch(), time.Now().Add(listTTL)
	l.add(list.Tools)
	return nil
}

// add needs the lock.
func (l *toolCache) add(definitions []jsontext.Value) {
	for _, d := range definitions {
		name, t := client.Text(d, "name"), readTool(d)
		portable := catalog.PortableName(name)
		l.byName[portable] = cmp.Or(l.byName[portable], t)
		l.byName[name] = t
	}
}

func (l *toolCache) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expires = time.Time{}
}
