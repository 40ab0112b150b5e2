package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/openapi"
)

var (
	headerFlag = regexp.MustCompile(`^\s*([\w-]+)\s*:\s*(.*\$\{\w+\}.*?)\s*$`)
	variable   = regexp.MustCompile(`\$\{(\w+)\}`)
)

// upstreamHeaders are what --header gives: the credential that the API gets from the gateway.
type upstreamHeaders struct {
	// yaml is the headers field of upstream, or empty.
	yaml             string
	names, variables []string
}

func parseHeaders(flags []string) (h upstreamHeaders, _ error) {
	for _, flag := range flags {
		parts := headerFlag.FindStringSubmatch(flag)
		if parts == nil { // The flag is not quoted, since it may hold the secret.
			return h, errors.New("--header must name a variable, so that the config holds no secret: write it in single quotes, as in --header 'Authorization: Bearer ${API_TOKEN}'")
		}
		if h.has(parts[1]) {
			return h, fmt.Errorf("--header gives %s twice: remove one", parts[1])
		}
		h.names = append(h.names, parts[1])
		h.yaml += fmt.Sprintf("\n        %s: %q", yamlWord(parts[1]), parts[2])
		for _, match := range variable.FindAllStringSubmatch(parts[2], -1) {
			h.variables = append(h.variables, match[1])
		}
	}
	if h.yaml != "" {
		h.yaml = "\n      headers:" + h.yaml
	}
	return h, nil
}

func (h upstreamHeaders) has(name string) bool {
	return slices.ContainsFunc(h.names, func(other string) bool { return strings.EqualFold(other, name) })
}

// report says which credential the API gets, unless that is each caller's own.
func (h upstreamHeaders) report(spec *openapi.Spec, forwardsKeys bool) string {
	switch header, prefix := spec.CredentialHeader(); {
	case h.names != nil:
		return fmt.Sprintf("Set:      %s, in the environment. Every caller's calls carry that credential.\n", requiredText(h.variables))
	case header != "" && !forwardsKeys:
		return fmt.Sprintf("Warning:  the API asks for a credential, and is sent none. To share one among all callers,\n"+
			"          import again with --header '%s: %s${API_TOKEN}', and set API_TOKEN.\n", header, prefix)
	}
	return ""
}
