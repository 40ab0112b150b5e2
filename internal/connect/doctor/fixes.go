package doctor

import (
	"errors"
	"net/http"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

const (
	fixPath      = "use the URL that `mcpgate run` prints as its MCP endpoint; the built-in paths are /mcp/v1 and /notary/v1"
	fixProcessor = "start the processor, or whatever else stands behind the proxy that answered; its log says why it is away"
)

// diagnose turns a request's error into a failure with its fix.
func diagnose(err error) Finding {
	if fault, ok := errors.AsType[*client.Fault](err); ok {
		return fail(fault.Problem, fault.Fix)
	}
	fix := "give this message to the server's operator"
	switch failure := refusal(err); {
	case failure == nil:
	case failure.Name == mcpcore.UpstreamUnavailable.Name:
		fix = "start the API behind the gateway, or correct its address in --api-url or upstream.url"
	case failure.Name == mcpcore.RateLimited.Name, failure.Name == mcpcore.Shed.Name:
		fix = "wait a minute, and try again"
	case failure.Name == mcpcore.StateUnavailable.Name:
		fix = "start the gateway's Redis, or correct --redis"
	case failure.Status >= http.StatusInternalServerError:
		fix = fixProcessor
	case failure.Status == http.StatusBadRequest:
		fix = "upgrade the server, or use a client of the other era"
	case failure.Status == http.StatusNotFound, failure.Name == "":
		fix = fixPath
	}
	return fail(err.Error(), fix)
}

// denial is the failure of a credential, or of the lack of one.
func denial(denied *mcpcore.Error, sent bool, issuer string) Finding {
	problem := (&client.Refusal{Failure: denied}).Error()
	switch {
	case denied.Name == mcpcore.InsufficientScope.Name:
		return fail(problem, "get a token that has those scopes")
	case issuer != "" && sent:
		return fail(problem, "put a fresh access token for this URL, from "+issuer+", in KENWEA_API_KEY")
	case issuer != "":
		return fail("the endpoint uses OAuth, and no token was given", "let the host sign in (`mcpgate init CLIENT --auth oauth`), or put an access token from "+issuer+" in KENWEA_API_KEY")
	case denied.Name == mcpcore.RevokedKey.Name:
		return fail(problem, "get a new key, and put it in KENWEA_API_KEY")
	case sent:
		return fail(problem, "check that KENWEA_API_KEY holds the whole key, and that it is one for this server")
	}
	return fail(problem, "put a key in KENWEA_API_KEY or, for SPIFFE, pass a certificate with --tls-cert and --tls-key")
}
