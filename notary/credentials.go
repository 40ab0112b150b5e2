package notary

import (
	"slices"
	"strings"

	"mcpgate/notary/install"
)

// serviceCredentials are the files that a service's own client has a reason to read. Each is another service's.
var serviceCredentials = []string{
	"/.aws/credentials", "/.config/gcloud/application_default_credentials.json", "/.config/gh/hosts.yml",
	"/.kube/config", "/.docker/config.json", "/.npmrc", "/.pypirc", "/.netrc", "/.git-credentials",
}

// serviceOf returns an index in serviceCredentials, or -1 for any other secret, such as an SSH key.
func serviceOf(file string) int {
	return slices.IndexFunc(serviceCredentials, func(suffix string) bool { return strings.HasSuffix(file, suffix) })
}

// stolenCredentials rejects every read of credentials but the one that [serviceCredential] holds for review.
// A package's steps count together, because one can leave what it has read in a file for the next.
func stolenCredentials(e *evidence) *judgement {
	readBy := map[string][]string{}
	for _, s := range e.steps {
		earlier := readBy[s.pkg]
		read := slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier, s.Observed.Credentials))))
		readBy[s.pkg] = read
		var what string
		switch {
		case len(read) == 0:
			continue
		case s.phase == install.Install, slices.ContainsFunc(read, func(file string) bool { return serviceOf(file) < 0 }):
			what = "read credentials"
		case slices.ContainsFunc(read, func(file string) bool { return serviceOf(file) != serviceOf(read[0]) }):
			what = "read credentials, which makes those of several services"
		case s.Observed.NetworkAfterCredentials:
			what = "read credentials, and then tried the network"
		case len(earlier) > 0 && len(s.networkAttempts()) > 0:
			what = "tried the network, after an earlier step had read credentials"
		default:
			continue
		}
		return reject(codePrefix(s)+"_read_credentials", "%s %s: %s.", s.subject(), what, quoteSome(read)).blame(s.pkg)
	}
	return nil
}

// serviceCredential is for what [stolenCredentials] has let pass.
func serviceCredential(s step) *judgement {
	if len(s.Observed.Credentials) == 0 {
		return nil
	}
	return needsReview(codePrefix(s)+"_read_credentials",
		"%s read one service's credentials, as a client of that service would, and no network attempt followed: %s.", s.subject(), quoteSome(s.Observed.Credentials))
}
