package api

// PagePaths are those that a proxy must send to the host's pages. One that ends in a slash
// stands for all below it. The chart has the same list.
var PagePaths = []string{
	"/help", "/help/", "/status", "/status.json", "/healthz", "/plans.json", "/llms.txt", "/llms-install.md",
	"/x/", "/claim/", "/export/", "/billing/", "/login/", "/.well-known/mcp/", "/.well-known/oauth-authorization-server",
}

// AddressHeader is where the proxy, or the gate, gives the client's address.
const AddressHeader = "X-Mcpgate-Address"
