package catalog

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"mcpgate/mcpcore"
)

// A field is an argument as a request spells it.
type field struct {
	argument, name string
	// separator joins an array's items. With none, the name is repeated.
	separator string
	// deep writes objects and arrays as name[key].
	deep bool
}

var separators = map[string]string{"comma": ",", "space": " ", "pipe": "|"}

// text writes a value that has one slot. An item may not hold the separator
// even escaped, because most servers decode before they split.
func (f field) text(value any, place string) (string, *mcpcore.Error) {
	items, isArray := value.([]any)
	if !isArray || f.separator == "" {
		text, ok := scalarText(value)
		if !ok {
			return "", mcpcore.ValidationFailed.Errorf("%s goes in %s, so it must be a string, a number or a boolean", f.argument, place)
		}
		return text, nil
	}
	texts := make([]string, len(items))
	for i, item := range items {
		var ok bool
		if texts[i], ok = scalarText(item); !ok {
			return "", f.notFlat(place)
		}
		if strings.Contains(texts[i], f.separator) {
			return "", mcpcore.ValidationFailed.Errorf("%s[%d] must not hold %q, which separates the items", f.argument, i, f.separator)
		}
	}
	return strings.Join(texts, f.separator), nil
}

func (f field) notFlat(place string) *mcpcore.Error {
	return mcpcore.ValidationFailed.Errorf("%s goes in %s, so it must be a string, a number, a boolean or an array of those", f.argument, place)
}

// escape keeps the commas between items, which some servers look for undecoded.
func (f field) escape(text string) string {
	if f.separator == "," {
		return strings.ReplaceAll(escape(text), "%2C", ",")
	}
	return escape(text)
}

// escape leaves only unreserved characters. url.PathEscape would keep ":",
// which in /things/{id}:cancel selects another operation.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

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

// absent reports whether a value has nothing to put in a query, a form or a header.
func absent(value any) bool {
	items, isArray := value.([]any)
	return value == nil || isArray && len(items) == 0
}

// A form is name=value pairs: a query, or a body. It stops growing once it has
// passed its limit, which its owner then reports.
type form struct {
	place string
	limit int
	text  []byte
}

func (w *form) addAll(fields []field, values object) *mcpcore.Error {
	for _, f := range fields {
		if err := w.add(f, values[f.argument]); err != nil {
			return err
		}
	}
	return nil
}

func (w *form) add(f field, value any) *mcpcore.Error {
	switch {
	case absent(value):
		return nil
	case f.deep:
		return w.addDeep(f, f.name, value)
	case f.separator != "":
		text, err := f.text(value, w.place)
		w.pair(f, f.name, text)
		return err
	}
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	for _, item := range items {
		text, ok := scalarText(item)
		if !ok {
			return f.notFlat(w.place)
		}
		w.pair(f, f.name, text)
	}
	return nil
}

func (w *form) addDeep(f field, name string, value any) *mcpcore.Error {
	if len(name) > maxTargetBytes { // every value below would repeat it
		return mcpcore.ValidationFailed.Errorf("the keys in %s are too long: send shorter ones", f.argument)
	}
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && !w.full(); i++ {
			if err := w.addDeep(f, name+"["+strconv.Itoa(i)+"]", value[i]); err != nil {
				return err
			}
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key == "" || strings.ContainsAny(key, "[]") {
				return mcpcore.ValidationFailed.Errorf("the keys in %s must not be empty or hold a bracket, as %s does", f.argument, mcpcore.Quote(key))
			}
			if err := w.addDeep(f, name+"["+key+"]", value[key]); err != nil {
				return err
			}
		}
	default:
		if text, ok := scalarText(value); ok {
			w.pair(f, name, text)
		}
	}
	return nil
}

func (w *form) pair(f field, name, text string) {
	if w.full() {
		return
	}
	if len(w.text) > 0 {
		w.text = append(w.text, '&')
	}
	w.text = append(append(append(w.text, escape(name)...), '='), f.escape(text)...)
}

func (w *form) full() bool { return len(w.text) > w.limit }
