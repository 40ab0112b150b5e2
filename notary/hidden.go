package notary

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
	"mcpgate/notary/record"
)

// maxHiddenTexts bounds the places that a record lists for one start of a command.
const maxHiddenTexts = 32

// hiddenTexts are the first places in which a server hides text from people.
type hiddenTexts []record.HiddenText

// search looks at every string in a value, the names of members too, since a model may be shown any of them.
func (h *hiddenTexts) search(tool string, value jsontext.Value) {
	tokens := jsontext.NewDecoder(bytes.NewReader(value), mcpcore.Lenient...)
	for len(*h) < maxHiddenTexts {
		token, err := tokens.ReadToken()
		if err != nil {
			return
		}
		if token.Kind() != '"' {
			continue
		}
		for _, rule := range printable.Hiding(token.String()) {
			*h = append(*h, record.HiddenText{Tool: shortName(printable.Line(tool)), Field: shortName(printable.Line(string(tokens.StackPointer()))), Rule: rule})
		}
	}
}

// hiddenText lists each place once, though a server may list its tools several times.
func (e *evidence) hiddenText() (all []record.HiddenText) {
	for _, s := range e.steps {
		if s.start == nil {
			continue
		}
		for _, hit := range s.start.hidden {
			hit.Command = shortName(s.start.command.Name)
			if len(all) < maxObserved && !slices.Contains(all, hit) {
				all = append(all, hit)
			}
		}
	}
	return all
}

func hidesText(s step) *judgement {
	if s.start == nil || len(s.start.hidden) == 0 {
		return nil
	}
	first, holder := s.start.hidden[0], "what it says of itself"
	if first.Tool != "" {
		holder = "the tool " + quoteSome([]string{first.Tool})
	}
	return needsReview("hidden_text", "%s shows a model text that people do not see (%s), at %.100q in %s.", s.subject(), first.Rule, first.Field, holder)
}
