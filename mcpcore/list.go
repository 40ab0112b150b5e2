package mcpcore

import (
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A ListKind is one of the things that a server lists.
type ListKind struct {
	// Member is the member of the method's result that holds the items.
	Method, Member string
}

// The kinds of list.
var (
	ToolList     = ListKind{MethodListTools, "tools"}
	PromptList   = ListKind{MethodListPrompts, "prompts"}
	ResourceList = ListKind{MethodListResources, "resources"}
	TemplateList = ListKind{MethodListTemplates, "resourceTemplates"}
)

// The tools that an endpoint with `list: search` lists in place of the others.
const (
	SearchTools = "search_tools"
	CallTool    = "call_tool"
)

// ListKindOf returns the kind that a method lists, if it lists any.
func ListKindOf(method string) (_ ListKind, ok bool) {
	for _, kind := range []ListKind{ToolList, PromptList, ResourceList, TemplateList} {
		if kind.Method == method {
			return kind, true
		}
	}
	return ListKind{}, false
}

// A Page is one reply to a list's method.
type Page struct {
	Items      []jsontext.Value
	NextCursor string
	// TTL is how long a client may keep the page.
	TTL time.Duration
	// Problems say why the list may lack something.
	Problems []SourceProblem
}

// A SourceProblem is what is wrong with one source of a list, in words for people.
type SourceProblem struct {
	Source  string `json:"source"`
	Problem string `json:"problem"`
}

// List renders one page of a list.
func (r *Replier) List(kind ListKind, page Page) Reply {
	size := len(page.NextCursor)
	for _, item := range page.Items {
		size += len(item) + 1
	}
	var meta Object
	if len(page.Problems) > 0 {
		meta.Add("mcpgate/problems", marshal(page.Problems))
	}
	out := r.openResult(size, resultComplete, meta)
	if r.Version.Modern() {
		out = strconv.AppendInt(append(out, `"ttlMs":`...), page.TTL.Milliseconds(), 10)
		out = append(out, `,"cacheScope":"private",`...) // the list depends on the caller
	}
	out = appendArray(append(out, `"`+kind.Member+`":`...), page.Items)
	if page.NextCursor != "" {
		out, _ = jsontext.AppendQuote(append(out, `,"nextCursor":`...), page.NextCursor)
	}
	return JSON(http.StatusOK, append(out, "}}"...))
}
