package diff

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/internal/review"
	"mcpgate/mcpcore"
)

// lineEndings normalizes CRLF, and removes the byte order marks inside files that were concatenated.
var lineEndings = strings.NewReplacer("\r\n"+bom.Mark, "\n", "\r\n", "\n", "\n"+bom.Mark, "\n", "}"+bom.Mark, "}")

func decodeText(data []byte) string {
	return strings.TrimSpace(lineEndings.Replace(string(bom.Decode(data))))
}

// Neither pattern can match a line of JSON.
var (
	httpHead   = regexp.MustCompile(`(?m)^HTTP/\d.*\n(.+\n)*\n`)
	eventField = regexp.MustCompile(`(?m)^(data:|(event|id|retry)?:.*)`)
)

// looksLikeJSON distinguishes a saved list from YAML.
func looksLikeJSON(text string) bool {
	inner := stripFraming(text)
	return strings.HasPrefix(inner, "{") || strings.HasPrefix(inner, "[")
}

// stripFraming removes the headers that curl -i prints, and the framing of an event stream.
func stripFraming(text string) string {
	return strings.TrimSpace(eventField.ReplaceAllString(httpHead.ReplaceAllString(text, ""), ""))
}

// A savedList gathers the pages of a file.
type savedList struct {
	tools   []review.Definition
	hasPage bool
	// hasLastPage is set by a page that has no nextCursor.
	hasLastPage bool
}

// readSaved reads a sequence of JSON values. A saved response does not show its
// request, so the list counts as complete if any page has no nextCursor.
func readSaved(text string) (review.Listing, error) {
	var list savedList
	in := jsontext.NewDecoder(strings.NewReader(stripFraming(text)))
	for {
		value, err := in.ReadValue()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return review.Listing{}, fmt.Errorf("this is not valid JSON (%w): save the tools/list again, with nothing else in the file", syntax.Err)
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err := cmp.Or(err, list.add(value)); err != nil {
			return review.Listing{}, fmt.Errorf("%w: save a tools/list that succeeded", err)
		}
	}
	switch {
	case !list.hasPage:
		return review.Listing{}, errors.New("this holds no list of tools: give a config, a catalog or a saved tools/list")
	case !list.hasLastPage:
		return review.NewListing(list.tools, review.Incomplete), nil
	}
	return review.NewListing(list.tools, review.Complete), nil
}

// add collects the tools in a value. It skips the other messages of a transcript.
func (l *savedList) add(value jsontext.Value) error {
	member := func(name string) jsontext.Value { return mcpcore.Select(value, []string{name}) }
	var items []jsontext.Value
	switch {
	case json.Unmarshal(value, &items) == nil && items != nil:
		if len(items) == 0 || mcpcore.Select(items[0], []string{"name"}) != nil {
			return l.addPage(items, "")
		}
		for _, item := range items {
			if err := l.add(item); err != nil {
				return err
			}
		}
	case json.Unmarshal(member("tools"), &items) == nil && items != nil:
		return l.addPage(items, mcpcore.SelectText(value, []string{"nextCursor"}))
	case member("result") != nil:
		return l.add(member("result"))
	case member("error").Kind() == '{':
		return fmt.Errorf("this holds the error %s", mcpcore.Quote(mcpcore.SelectText(value, []string{"error", "message"})))
	}
	return nil
}

func (l *savedList) addPage(tools []jsontext.Value, next string) error {
	l.hasPage, l.hasLastPage = true, l.hasLastPage || next == ""
	for _, raw := range tools {
		tool, err := review.ReadDefinition(raw)
		if err != nil {
			return err
		}
		l.tools = append(l.tools, tool)
	}
	return nil
}
