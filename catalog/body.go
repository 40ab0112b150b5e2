package catalog

import (
	"maps"
	"mime"
	"slices"
	"strings"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// maxFormBytes is enough for the largest call with every byte escaped.
const maxFormBytes = 4 << 20

// An Encoding is a way to write a body.
type Encoding int

// The encodings that a tool's contentType can select.
const (
	JSON Encoding = iota
	Form
	Text
)

// EncodingOf returns the encoding for a media type, or false if a tool cannot send it.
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
	// argument, if set, is the one whose value is the whole body.
	argument string
	// parameters holds every field of a form, or the renamed members of a JSON object.
	parameters []parameter
	// omitted are the declared arguments that a JSON object must not contain under
	// their own names, because they are renamed or sent elsewhere.
	omitted []string
}

func (b *body) fill(values object, declared shape) (contentType string, _ []byte, _ *mcpcore.Error) {
	switch value, given := values[b.argument]; {
	case b.encoding == Form:
		w := form{part: "a form", limit: maxFormBytes}
		err := w.addAll(b.parameters, values)
		if w.full() {
			err = mcpcore.ValidationFailed.Errorf("the arguments make a form longer than %d bytes: send shorter or fewer values", maxFormBytes)
		}
		return b.contentType, w.text, err
	case b.argument == "":
		members, err := b.members(values, declared)
		return b.contentType, jsontree.Encode(members), err
	case !given:
		return "", nil, nil
	case b.encoding == Text:
		text, err := parameter{argument: b.argument}.text(value, "the body as text")
		return b.contentType, []byte(text), err
	default:
		return b.contentType, jsontree.Encode(value), nil
	}
}

func (b *body) members(values object, declared shape) (object, *mcpcore.Error) {
	members := maps.Clone(values)
	for _, name := range b.omitted {
		delete(members, name)
	}
	if len(b.parameters) == 0 {
		return members, nil
	}
	// An undeclared argument must not reach the upstream under the name of one that was checked.
	for _, name := range slices.Sorted(maps.Keys(members)) {
		for _, p := range b.parameters {
			if strings.EqualFold(name, p.name) && !declared.declares(name) {
				return nil, mcpcore.ValidationFailed.Errorf("%s is not an argument: send it as %s", mcpcore.Quote(name), p.argument)
			}
		}
	}
	for _, p := range b.parameters {
		if value, given := values[p.argument]; given {
			members[p.name] = value
		}
	}
	return members, nil
}
