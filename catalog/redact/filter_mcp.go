package redact

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

const textLeftOut = "The gateway left out some text of this result, because it could not check that text for hidden fields."

// Result filters an MCP server's result for a method. It builds a new result from the members
// that it knows, so nothing passes in _meta, under a repeated key, or in a later version's field.
func (f *Filter) Result(method string, result jsontext.Value) (jsontext.Value, error) {
	var out mcpcore.Object
	switch method {
	case mcpcore.MethodCallTool:
		return f.toolResult(result)
	case mcpcore.MethodReadResource:
		copyMembers(&out, result, '0', "ttlMs")
	case mcpcore.MethodComplete: // its values are plain text
		for range mcpcore.Items(member(result, "completion", "values")) {
			return nil, ErrNotJSON
		}
		return jsontext.Value(`{"completion":{"values":[]}}`), nil
	}

	filterItem := f.resource
	if method == mcpcore.MethodGetPrompt {
		filterItem = f.message
	}
	var items []jsontext.Value
	for item := range mcpcore.Items(member(result, listOf(method))) {
		filtered, err := filterItem(item)
		if err != nil {
			return nil, err
		}
		items = append(items, filtered)
	}
	out.Add(listOf(method), mcpcore.Array(items))
	return out.JSON(), nil
}

// listOf names the member of a method's result that holds its texts.
func listOf(method string) string {
	switch method {
	case mcpcore.MethodReadResource:
		return "contents"
	case mcpcore.MethodGetPrompt:
		return "messages"
	}
	return "content"
}

// toolResult takes the text beside structuredContent to be a copy of it, as MCP intends.
// So text that may still show a hidden value gives way to what remains of structuredContent.
func (f *Filter) toolResult(result jsontext.Value) (jsontext.Value, error) {
	structured, err := f.structuredContent(result)
	if err != nil {
		return nil, err
	}
	inStructured := f.takeSelected()

	var blocks []jsontext.Value
	leftOut := false
	for block := range mcpcore.Items(member(result, "content")) {
		filtered, err := f.block(block)
		switch kind := typeOf(block); {
		case err == nil:
			blocks = append(blocks, filtered)
		case structured != nil && errors.Is(err, ErrNotJSON) && (kind == "text" || kind == "resource_link"):
			leftOut = true
		default:
			return nil, err
		}
	}

	isText := func(block jsontext.Value) bool { return typeOf(block) == "text" }
	inText := f.takeSelected()
	if slices.ContainsFunc(inStructured, func(r *rule) bool { return !slices.Contains(inText, r) }) {
		blocks = slices.DeleteFunc(blocks, isText) // the copy has another shape, which a path missed
	}
	if structured != nil && !slices.ContainsFunc(blocks, isText) {
		blocks = slices.Insert(blocks, 0, textBlock(string(structured)))
	}
	if leftOut {
		blocks = append(blocks, textBlock(textLeftOut))
	}

	var out mcpcore.Object
	if member(result, "_meta", "mcpgate/notRun").Kind() == 't' {
		out.Add("_meta", []byte(`{"mcpgate/notRun":true}`))
	}
	out.Add("content", mcpcore.Array(blocks))
	out.Add("structuredContent", structured)
	if IsError(result) {
		out.Add("isError", []byte("true"))
	}
	return out.JSON(), nil
}

// IsError reports whether a tool's result says that the tool failed.
func IsError(result jsontext.Value) bool {
	for name, value := range mcpcore.Members(result) {
		if string(name) == "isError" && value.Kind() == 't' {
			return true
		}
	}
	return false
}

// structuredContent returns nil if the result has none.
func (f *Filter) structuredContent(result jsontext.Value) (jsontext.Value, error) {
	structured := member(result, "structuredContent")
	if structured == nil || structured.Kind() == 'n' {
		return nil, nil
	}
	inner := wrapperOf(structured, result)
	if inner != nil && holdsProse(member(structured, inner...)) {
		return nil, ErrNotJSON
	}
	return f.Value(structured, inner)
}

// holdsProse reports whether a tool's own value is prose, or a list with some.
func holdsProse(value jsontext.Value) bool {
	if value.Kind() != '[' {
		return isProse(value)
	}
	for item := range mcpcore.Items(value) {
		if isProse(item) {
			return true
		}
	}
	return false
}

func isProse(value jsontext.Value) bool {
	container, _ := embedded(value)
	return value.Kind() == '"' && string(value) != `""` && container == nil
}

// wrapperOf returns the path to the tool's own value, if a server has put that in an object only
// because structuredContent had to be one. FastMCP calls the member result. Others repeat their text.
func wrapperOf(structured, result jsontext.Value) (inner []string) {
	var wrapped jsontext.Value
	for name, value := range mcpcore.Members(structured) {
		if inner != nil {
			return nil
		}
		inner, wrapped = []string{string(name)}, value
	}
	if inner == nil || inner[0] == "result" {
		return inner
	}
	if wrapped.Kind() == '"' {
		text := unquote(wrapped)
		for block := range mcpcore.Items(member(result, "content")) {
			if bytes.Equal(unquote(member(block, "text")), text) {
				return inner
			}
		}
	}
	return nil
}

// takeSelected returns the rules that have selected something since it was last called.
func (f *Filter) takeSelected() (selected []*rule) {
	for _, r := range f.rules {
		if r.selected {
			selected = append(selected, r)
		}
		r.selected = false
	}
	return selected
}

func (f *Filter) message(message jsontext.Value) (jsontext.Value, error) {
	content, err := f.block(member(message, "content"))
	var out mcpcore.Object
	copyMembers(&out, message, '"', "role")
	out.Add("content", content)
	return out.JSON(), err
}

func (f *Filter) block(block jsontext.Value) (jsontext.Value, error) {
	var filtered jsontext.Value
	var err error
	kind := typeOf(block)
	switch kind {
	case "text":
		filtered, err = f.text(member(block, "text"))
	case "resource":
		filtered, err = f.resource(member(block, "resource"))
	case "image", "audio":
		return nil, ErrBinary
	default:
		return nil, ErrNotJSON
	}
	var out mcpcore.Object
	out.Add("type", mcpcore.String(kind))
	out.Add(kind, filtered)
	out.Add("annotations", annotationsOf(block))
	return out.JSON(), err
}

// annotationsOf returns those of a block's annotations that cannot hold data, or nil.
func annotationsOf(block jsontext.Value) jsontext.Value {
	var out mcpcore.Object
	var audience []jsontext.Value
	annotations := member(block, "annotations")
	for role := range mcpcore.Items(member(annotations, "audience")) {
		if string(role) == `"user"` || string(role) == `"assistant"` {
			audience = append(audience, role)
		}
	}
	if audience != nil {
		out.Add("audience", mcpcore.Array(audience))
	}
	copyMembers(&out, annotations, '0', "priority")
	if out.IsEmpty() {
		return nil
	}
	return out.JSON()
}

func (f *Filter) resource(resource jsontext.Value) (jsontext.Value, error) {
	if member(resource, "blob").Kind() == '"' {
		return nil, ErrBinary
	}
	text, err := f.text(member(resource, "text"))
	var out mcpcore.Object
	copyMembers(&out, resource, '"', "uri", "mimeType")
	out.Add("text", text)
	return out.JSON(), err
}

func (f *Filter) text(text jsontext.Value) (jsontext.Value, error) {
	if text.Kind() != '"' {
		return nil, ErrNotJSON
	}
	return f.Value(text, nil)
}

// copyMembers copies those of the named members that are of one kind.
func copyMembers(out *mcpcore.Object, from jsontext.Value, kind jsontext.Kind, names ...string) {
	for _, name := range names {
		if value := member(from, name); value.Kind() == kind {
			out.Add(name, value)
		}
	}
}

func typeOf(block jsontext.Value) string { return mcpcore.SelectText(block, []string{"type"}) }

func textBlock(text string) jsontext.Value {
	return slices.Concat([]byte(`{"type":"text","text":`), mcpcore.String(text), []byte("}"))
}
