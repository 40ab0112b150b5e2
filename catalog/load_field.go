package catalog

import (
	"cmp"
	"strings"

	"mcpgate/internal/yamlfile"
)

// named is an argument that is sent under a name.
func (p *placer) named(argument string) field {
	p.renamed = append(p.renamed, argument)
	return field{argument: argument, name: cmp.Or(p.source.Get("rename").Get(argument).Text(), argument)}
}

func (p *placer) style(argument string) *yamlfile.Node {
	p.styled = append(p.styled, argument)
	return p.source.Get("styles").Get(argument)
}

// slot is an argument in the path or a header, which have room for one text.
func (p *placer) slot(argument, place string, at *yamlfile.Node) field {
	style, value := p.style(argument), p.shape.member(argument)
	f := field{argument: argument, separator: separators[style.Text()]}
	if f.separator == "" {
		style.Mistakef("%q goes in %s, so its style must be comma, space or pipe", argument, place)
	}
	if !value.flat() || value.mayBe("array") && style == nil {
		at.Mistakef("the argument %q goes in %s, so it must be a string, a number, a boolean, or an array of those with a style such as comma", argument, place)
	}
	return f
}

// pair is an argument in the query or a form.
func (p *placer) pair(argument, place string, at *yamlfile.Node) field {
	f, style := p.named(argument), p.style(argument).Text()
	f.separator, f.deep = separators[style], style == "deepObject"
	if !f.deep && !p.shape.member(argument).flat() {
		at.Mistakef("the argument %q goes in %s, which cannot carry objects or nested arrays: flatten it, give it the style deepObject, or send it in a JSON body", argument, place)
	}
	return f
}

// checkDistinct reports an argument that could be sent in the place of another.
func (p *placer) checkDistinct(fields []field) {
	for _, f := range fields {
		if !f.deep && f.name == f.argument {
			continue
		}
		for _, other := range fields {
			if other != f && (other.name == f.name || f.deep && strings.HasPrefix(other.name, f.name+"[")) {
				at := cmp.Or(p.source.Get("rename"), p.source.Get("styles"))
				at.Mistakef("%q and %q can both be sent as %q: change one", min(f.argument, other.argument), max(f.argument, other.argument), other.name)
			}
		}
	}
}
