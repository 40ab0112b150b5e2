package gate

import (
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

// maxPassedBytes bounds each value that a client chooses and a source is told.
const maxPassedBytes = 256

// passedTo returns what a source is told of a call, in the client's own words. None of it says who is calling.
func (c *call) passedTo(m *Mount) (passed mcpcore.Headers) {
	if m.Public {
		passed.Add("x-mcpgate-session", c.sessionLabel())
	}
	passed.Add(source.PathTokenHeader, c.pathTokenFor(m))
	for _, name := range m.ClientHeaders {
		if value := c.request.Headers.Single(name); len(value) <= maxPassedBytes && identity.FitsHeader(value) {
			passed.Add(name, value)
		}
	}
	return passed
}

func (c *call) pathTokenFor(m *Mount) string {
	if c.pathKind != tokenPath || !m.Public {
		return ""
	}
	return c.pathSecret
}
