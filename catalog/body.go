package catalog

import (
	"maps"
	"mime"
	"slices"
	"strings"

	"mcpgate/mcpcore"
)

// maxFormBytes has room for the largest call with every byte escaped.
const maxFormBytes = 4 << 20

// An Encoding is a way to write a body.
type Encoding int

// The encodings that a tool's contentType can select.
const (
	JSON Encoding = iota
	Form
	Text
)

// EncodingOf says how a body of a media type is written, if a catalog can have one.
func EncodingOf(contentType string) (_ Encoding, ok bool) {
	media, _, err := mime.ParseMediaType(contentType)
	switch {
	case err != nil || strings.ContainsAny(contentType, "*\r\n"):
		return 0, false
	case strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json"):
		return JSON, true
	case media == "application/x-www-form-urlencoded":
		return Form, true
	default:
		return Text, strings.HasPrefix(media, "text/")
	}
}

// A body says which arguments a request's body holds, and how.
type body struct {
	contentType string
	encoding    Encoding
	// whole is the argument that is all of the body, if one is.
	whole string
	// fields are all of a form's, and the renamed members of a JSON object.
	fields []field
	// without are the arguments that a JSON object does not hold under their own names.
	without []string
}

func (b *body) fill(values object, declared shape) (contentType string, _ []byte, _ *mcpcore.Error) {
	switch value, given := values[b.whole]; {
	case b.encoding == Form:
		w := form{place: "a form", limit: maxFormBytes}
		err := w.addAll(b.fields, values)
		if w.full() {
			err = mcpcore.ValidationFailed.Errorf("the arguments make a form longer than %d bytes: send shorter or fewer values", maxFormBytes)
		}
		return b.contentType, w.text, err
	case b.whole == "":
		members, err := b.members(values, declared)
		return b.contentType, encode(members), err
	case !given:
		return "", nil, nil
	case b.encoding == Text:
		text, err := field{argument: b.whole}.text(value, "the body as text")
		return b.contentType, []byte(text), err
	default:
		return b.contentType, encode(value), nil
	}
}

func (b *body) members(values object, declared shape) (object, *mcpcore.Error) {
	members := maps.Clone(values)
	for _, name := range b.without {
		delete(members, name)
	}
	if len(b.fields) == 0 {
		return members, nil
	}
	// An undeclared argument must not arrive in the place of one that was checked.
	for _, name := range slices.Sorted(maps.Keys(members)) {
		for _, f := range b.fields {
			if strings.EqualFold(name, f.name) && !declared.declares(name) {
				return nil, mcpcore.ValidationFailed.Errorf("%s is not an argument: send it as %s", mcpcore.Quote(name), f.argument)
			}
		}
	}
	for _, f := range b.fields {
		if value, given := values[f.argument]; given {
			members[f.name] = value
		}
	}
	return members, nil
}
