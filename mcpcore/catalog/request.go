package catalog

import (
	"maps"
	"net/url"
	"strconv"
	"strings"

	"mcpgate/mcpcore"
)

// maxTargetBytes is the longest path and query: what most servers accept.
const maxTargetBytes = 8 << 10

// A Request is the REST request for one call.
type Request struct {
	// Target is the escaped path and query, without the upstream's base path.
	Method, Target string
	// Body is JSON, or nil for none.
	Body []byte
}

// Request builds the upstream request of a tool that is not local, from
// arguments that passed [Tool.Check].
func (t *Tool) Request(a *Arguments) (Request, *mcpcore.Error) {
	r := t.route
	target, err := r.fillPath(a.values)
	if err != nil {
		return Request{}, err
	}
	if target, err = r.appendQuery(target, a.values); err != nil {
		return Request{}, err
	}
	if len(target) > maxTargetBytes {
		return Request{}, targetTooLong()
	}
	request := Request{Method: r.method, Target: string(target)}
	if r.hasBody {
		body := maps.Clone(a.values)
		for _, name := range r.notInBody {
			delete(body, name)
		}
		request.Body = encode(body)
	}
	return request, nil
}

func targetTooLong() *mcpcore.Error {
	return mcpcore.ValidationFailed.Errorf("the arguments that go in the URL make it longer than %d bytes: send shorter or fewer values", maxTargetBytes)
}

func (r *route) fillPath(values object) ([]byte, *mcpcore.Error) {
	var path []byte
	for _, part := range r.path {
		path = append(path, part.literal...)
		if part.argument == "" {
			continue
		}
		text, ok := scalarText(values[part.argument])
		if !ok {
			return nil, mcpcore.ValidationFailed.Errorf("%s goes in the path, so it must be a string, a number or a boolean", part.argument)
		}
		if text == "" {
			return nil, mcpcore.ValidationFailed.Errorf("%s must not be empty", part.argument)
		}
		if hasDotSegment(text) || hasDotSegment(part.before+text+part.after) {
			return nil, mcpcore.ValidationFailed.Errorf(`%s goes in the path, so it cannot be or hold the segment "." or "..", as %s does`, part.argument, mcpcore.Quote(text))
		}
		path = append(path, escape(text)...)
	}
	return path, nil
}

// hasDotSegment reads text as the laxest server would: slashes and backslashes
// decoded, and ;parameters ignored.
func hasDotSegment(text string) bool {
	for segment := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return true
		}
	}
	return false
}

func (r *route) appendQuery(target []byte, values object) ([]byte, *mcpcore.Error) {
	separator := "?"
	if r.fixedQuery != "" {
		target, separator = append(target, "?"+r.fixedQuery...), "&"
	}
	for _, name := range r.query {
		items, repeated := values[name].([]any)
		if !repeated && values[name] != nil {
			items = []any{values[name]}
		}
		for _, item := range items {
			text, ok := scalarText(item)
			if !ok {
				return nil, mcpcore.ValidationFailed.Errorf("%s goes in the query, so it must be a string, a number, a boolean or an array of those", name)
			}
			if target, separator = append(target, separator+escape(name)+"="+escape(text)...), "&"; len(target) > maxTargetBytes {
				return nil, targetTooLong()
			}
		}
	}
	return target, nil
}

func scalarText(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case number:
		return string(value), true
	case bool:
		return strconv.FormatBool(value), true
	default:
		return "", false
	}
}

// escape leaves only unreserved characters. url.PathEscape would keep ":",
// which in /things/{id}:cancel selects another operation.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
