package catalog

import (
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/maypok86/otter/v2"
)

// A ResponseSpec says how an API's responses are asked for and read. Where a
// tool's field is nil, the catalog's applies.
type ResponseSpec struct {
	Accept, FailsIf, Redirects *string
	// ShowHeaders is false for responseHeaders: false, and true for a list of Headers.
	ShowHeaders *bool
	Headers     []string
}

// A Response is a REST tool's [ResponseSpec]. The zero value has the defaults.
type Response struct {
	// Accept is "" for the upstream's default.
	Accept string
	// FailsIf is nil if the API reports errors only by status.
	FailsIf *ErrorForm
	// Headers are shown beside the default ones, unless NoHeaders is set.
	Headers                []string
	NoHeaders, NoRedirects bool
}

// response applies a spec to the values that it inherits.
func (b *builder) response(at location, spec ResponseSpec, r Response) Response {
	if spec.Accept != nil {
		r.Accept = strings.TrimSpace(*spec.Accept)
		if !ValidAccept(r.Accept) {
			at.field("accept").errorf("accept %q is not a list of media types: write one such as image/png, application/json", r.Accept)
		}
	}
	if spec.FailsIf != nil {
		r.FailsIf = b.errorForm(at.field("failsIf"), *spec.FailsIf)
	}
	if spec.Redirects != nil {
		at.field("redirects").checkFormat(*spec.Redirects)
		r.NoRedirects = *spec.Redirects == "never"
	}
	if spec.ShowHeaders != nil {
		r.NoHeaders, r.Headers = !*spec.ShowHeaders, slices.Clone(spec.Headers)
	}
	for i, name := range spec.Headers {
		if at := at.field("responseHeaders").index(i); CredentialHeader(name) {
			at.errorf("%s may hold a cookie or a credential, so it is never shown: remove it", name)
		}
	}
	return r
}

// ValidAccept reports whether a text is a list of media types.
func ValidAccept(list string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if name, _, err := mime.ParseMediaType(item); err != nil || !strings.Contains(name, "/") || strings.ContainsAny(item, "\r\n") {
			return false
		}
	}
	return true
}

// showETags adds ETag to every tool's headers, if some tool has a use for one.
func (c *Catalog) showETags() {
	if !slices.ContainsFunc(c.Tools, func(t *Tool) bool { return slices.Contains(t.Headers, "if-match") }) {
		return
	}
	for _, t := range c.Tools {
		t.Response.Headers = append(slices.Clip(t.Response.Headers), "ETag")
	}
}

// HeaderName returns the spelling in which a model gets a header of a response
// with this status, or "" if it does not get that header. Name is in lower case.
func (r *Response) HeaderName(name string, status int) string {
	switch i := r.headerIndex(name); {
	case r.NoHeaders || i < 0 && !DefaultHeader(name, status) || CredentialHeader(name):
		return ""
	case i >= 0:
		return r.Headers[i]
	}
	return http.CanonicalHeaderKey(name)
}

// Lists reports whether the catalog asks for a header by name.
func (r *Response) Lists(name string) bool { return r.headerIndex(name) >= 0 }

func (r *Response) headerIndex(name string) int {
	return slices.IndexFunc(r.Headers, func(h string) bool { return strings.EqualFold(h, name) })
}

// DefaultHeader reports whether a model gets a header with no entry in the catalog. Name is in lower case.
func DefaultHeader(name string, status int) bool {
	switch name {
	case "location":
		return true
	case "content-location":
		return status == http.StatusCreated || status == http.StatusAccepted || status == http.StatusNoContent
	case "operation-location", "azure-asyncoperation", "retry-after":
		return status == http.StatusAccepted
	}
	locates, known := locatingHeaders.GetIfPresent(name)
	if !known {
		locates = PagingHeader(name) || entityHeader.MatchString(name)
		if len(name) <= 128 {
			locatingHeaders.Set(strings.Clone(name), locates)
		}
	}
	return locates
}

// locatingHeaders remembers which names the patterns match. They take microseconds, for each header of each response.
var locatingHeaders = otter.Must(&otter.Options[string, bool]{MaximumSize: 4096})

// These match names in lower case, whose words may be run together, as in NextToken.
var (
	entityHeader = regexp.MustCompile(`(^|-)(entity|resource)-?id$`)
	// pagingWords matches a name that ends in words of paging, after any vendor's prefix.
	pagingWords = regexp.MustCompile(`(^|-)((has|is|per|current|first|last)-?)?(next|prev|previous|pages?|total|offset|more|marker|locator|after|before)` +
		`(-?(next|pages?|total|count|size|number|limit|offset|marker|range|link|ur[il]|id|token|results?|records|items|objects|entries|elements|rows))*$|` +
		`(^|-)(result|record|item)s?-?count$|^(x-)?(link|content-range|count|limit|records|results)$`)
	// otherMeasure matches a name whose "total" or "after" is of something other than a list.
	otherMeasure = regexp.MustCompile(`(^|-)(rate|quota|throttl|usage|retry|reset|expir|time|cache|nextjs|not-|delete-)|ratelimit|limit-|time-`)
)

// PagingHeader reports whether a header says where in a list a response is.
func PagingHeader(name string) bool {
	name = foldHeader(name)
	return containsAny(name, "pagination", "paging", "cursor", "continuation") || pagingWords.MatchString(name) && !otherMeasure.MatchString(name)
}

// CredentialHeader reports whether a response header's name suggests a cookie or a credential.
func CredentialHeader(name string) bool {
	name = foldHeader(name)
	return containsAny(name+"-", "cookie", "auth-", "authoriz", "authentic", "secret", "password", "credential", "session", "csrf", "xsrf", "jwt", "signature") ||
		containsAny(name+"-", "token", "key-") && !PagingHeader(name)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
