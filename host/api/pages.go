package api

// PagePaths are those that a proxy must send to the host's pages. One that ends in a slash
// stands for all below it. The chart has the same list.
var PagePaths = []string{
	"/help", "/help/", "/status", "/status.json", "/healthz", "/plans.json", "/llms.txt", "/llms-install.md",
	"/x/", "/claim/", "/export/", "/billing/", "/login/", "/.well-known/mcp/", IssuerMetadataPath,
}

// The paths of signing in by OAuth. The issuer is not at the root, where the
// client of any endpoint would find it after a 401, and send its user to sign in here.
const (
	LoginPath          = "/login/mcp"
	IssuerPath         = "/login"
	IssuerMetadataPath = "/.well-known/oauth-authorization-server" + IssuerPath
)

// AddressHeader is where the proxy, or the gate, gives the client's address.
const AddressHeader = "X-Mcpgate-Address"

// SyntheticHeader is where a client gives [Caller.Synthetic].
const SyntheticHeader = "X-Mcphost-Synthetic"
