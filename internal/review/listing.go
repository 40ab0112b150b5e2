package review

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// How much of a server's list a [Listing] holds.
const (
	Complete   = "COMPLETE"
	Incomplete = "INCOMPLETE"
	Invalid    = "INVALID"
)

// A Definition is one tool of a tools/list.
type Definition struct {
	Name string
	// Fields are all of its members but the annotations.
	Fields      jsontree.Object
	Annotations any
}

// ReadDefinition reads a tool as a server listed it.
func ReadDefinition(raw jsontext.Value) (Definition, error) {
	value, err := jsontree.DecodeCanonical(raw)
	fields, _ := value.(jsontree.Object)
	name, _ := fields["name"].(string)
	if name == "" {
		return Definition{}, cmp.Or(err, errors.New("a tool has no name"))
	}
	d := Definition{name, fields, fields["annotations"]}
	delete(fields, "annotations")
	return d, nil
}

// A Listing is all or part of a server's tool list.
type Listing struct {
	Tools    []Definition
	Coverage string

	reason string
	page   int // where the chain of pages breaks
	err    error
	nameIndex
}

// NewListing indexes tools whose coverage the caller knows.
func NewListing(tools []Definition, coverage string) Listing {
	return Listing{Tools: tools, Coverage: coverage, page: none, nameIndex: newNameIndex(tools, func(d Definition) string { return d.Name })}
}

// Repeated is the first name that is listed twice, or "".
func (l Listing) Repeated() string {
	if !l.ambiguous() {
		return ""
	}
	return l.Tools[l.first].Name
}

// A Page is one saved tools/list exchange.
type Page struct {
	Request  string `json:"request_json"`
	Response string `json:"response_json"`
}

// ReadPages gathers the tools of saved pages. They are complete only if their
// cursors chain from a first page to a last.
func ReadPages(pages []Page) Listing {
	var tools []Definition
	var next *string
	gap, at := "", none
	for i, page := range pages {
		e, err := page.read()
		if err != nil {
			return Listing{Coverage: Invalid, reason: "INVALID_SAVED_PAGE", page: i, err: fmt.Errorf("pages[%d]: %w", i, err)}
		}
		switch {
		case gap != "":
		case i == 0 && e.cursor != nil:
			gap, at = "MISSING_INITIAL_PAGE", i
		case i > 0 && next == nil:
			gap, at = "PAGE_AFTER_TERMINAL", i
		case i > 0 && (e.cursor == nil || *e.cursor != *next):
			gap, at = "CURSOR_LINK_MISMATCH", i
		case i == len(pages)-1 && e.next != nil:
			gap, at = "MISSING_TERMINAL_PAGE", i
		}
		tools, next = append(tools, e.tools...), e.next
	}
	if len(pages) == 0 {
		gap = "NO_SAVED_PAGES"
	}
	l := NewListing(tools, Incomplete)
	l.reason, l.page = gap, at
	if gap == "" {
		l.Coverage, l.reason = Complete, "OBSERVED_PAGE_CHAIN_COMPLETE"
	}
	return l
}

// An exchange is a parsed page. An absent cursor is nil, since "" is a valid cursor.
type exchange struct {
	cursor, next *string
	tools        []Definition
}

func (p Page) read() (e exchange, _ error) {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Cursor *string `json:"cursor"`
		} `json:"params"`
	}
	var response struct {
		ID     jsontext.Value  `json:"id"`
		Error  *jsontext.Value `json:"error"`
		Result struct {
			Tools []jsontext.Value `json:"tools"`
			Next  *string          `json:"nextCursor"`
		} `json:"result"`
	}
	requestErr := json.Unmarshal([]byte(p.Request), &request)
	responseErr := json.Unmarshal([]byte(p.Response), &response)
	requestID, _ := jsontree.DecodeCanonical(request.ID) // nil if it is absent
	responseID, _ := jsontree.DecodeCanonical(response.ID)
	switch {
	case requestErr != nil || request.Method != mcpcore.MethodListTools || requestID == nil:
		return e, errors.New("request_json is not a JSON-RPC tools/list request")
	case responseErr != nil || response.Error != nil || response.Result.Tools == nil:
		return e, errors.New("response_json is not a JSON-RPC response with result.tools, in which no key repeats")
	case jsonText(requestID) != jsonText(responseID):
		return e, errors.New("response_json answers another request: their ids differ")
	}
	e.cursor, e.next = request.Params.Cursor, response.Result.Next
	for _, raw := range response.Result.Tools {
		tool, err := ReadDefinition(raw)
		if err != nil {
			return e, err
		}
		e.tools = append(e.tools, tool)
	}
	return e, nil
}
