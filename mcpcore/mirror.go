package mcpcore

// A MirroredArgument is one that its schema marks with x-mcp-header. Modern
// clients repeat its value in the header Mcp-Param-<Header>.
type MirroredArgument struct {
	Header string
	// Path leads to the value through nested objects.
	Path []string
}
