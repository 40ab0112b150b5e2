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
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcpgate/internal/review"
	"mcpgate/mcpcore"
)

// Files that were joined keep a byte order mark each.
var tidyText = strings.NewReplacer("\r\n\ufeff", "\n", "\r\n", "\n", "\n\ufeff", "\n", "}\ufeff", "}")

func decodeText(data []byte) string {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad text is reported when it is parsed
	return strings.TrimSpace(tidyText.Replace(string(data)))
}

// No line of JSON starts as any of these do.
var (
	httpHead   = regexp.MustCompile(`(?m)^HTTP/\d.*\n(.+\n)*\n`)
	eventField = regexp.MustCompile(`(?m)^(data:|(event|id|retry)?:.*)`)
)

// looksSaved tells JSON, in any of its wrappings, from YAML.
func looksSaved(text string) bool {
	inner := unwrap(text)
	return strings.HasPrefix(inner, "{") || strings.HasPrefix(inner, "[")
}

// unwrap drops the head that curl -i prints, and the framing of an event stream.
func unwrap(text string) string {
	return strings.TrimSpace(eventField.ReplaceAllString(httpHead.ReplaceAllString(text, ""), ""))
}

// A savedList gathers the pages of a file.
type savedList struct {
	tools []review.Definition
	// ended is set by a page that has no next one.
	found, ended bool
}

// readSaved takes any run of JSON values. A saved response does not show its
// request, so the list counts as complete if one of its pages is a last.
func readSaved(text string) (review.Listing, error) {
	var list savedList
	for in := jsontext.NewDecoder(strings.NewReader(unwrap(text))); ; {
		value, err := in.ReadValue()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return review.Listing{}, fmt.Errorf("this is not valid JSON (%w): save the tools/list again, with nothing else in the file", syntax.Err)
		} else if errors.Is(err, io.EOF) {
			break
		}
		if err := cmp.Or(err, list.add(value)); err != nil {
			return review.Listing{}, fmt.Errorf("%w: save a tools/list that succeeded", err)
		}
	}
	switch {
	case !list.found:
		return review.Listing{}, errors.New("this holds no list of tools: give a config, a catalog or a saved tools/list")
	case !list.ended:
		return review.NewListing(list.tools, review.Incomplete), nil
	}
	return review.NewListing(list.tools, review.Complete), nil
}

// add passes over the messages of a transcript that are not lists of tools.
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
	l.found, l.ended = true, l.ended || next == ""
	for _, raw := range tools {
		tool, err := review.ReadDefinition(raw)
		if err != nil {
			return err
		}
		l.tools = append(l.tools, tool)
	}
	return nil
}
