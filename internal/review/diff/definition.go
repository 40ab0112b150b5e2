package diff

import (
	"maps"

	"mcpgate/internal/review"
)

var definitionJudges = judges{
	"title":       textChanged,
	"description": textChanged,
	"inputSchema": schema(map[review.Effect]Level{
		review.Narrowed: Breaking, review.Withdrawn: Breaking, review.Widened: Looser,
		review.Undecided: Review, review.Declared: Note, review.Reworded: Note,
	}),
	// Callers read a result, so a wider schema is the one that breaks them.
	"outputSchema": schema(map[review.Effect]Level{
		review.Narrowed: Note, review.Withdrawn: Breaking, review.Widened: Breaking,
		review.Undecided: Review, review.Declared: Note, review.Reworded: Note,
	}),
	"annotations.title":           textChanged,
	"annotations.readOnlyHint":    toggle(claimsSafer, textChanged),
	"annotations.destructiveHint": toggle(textChanged, claimsSafer),
	"annotations.idempotentHint":  toggle(claimsSafer, textChanged),
	"annotations.openWorldHint":   toggle(textChanged, claimsSafer),
}

var (
	textChanged  = withValues(Note, "changed")
	claimsSafer  = withValues(Review, "the tool now claims to be safer, so hosts may ask less before they call it")
	unknownField = withValues(Review, "changed")
)

// definitionSettings fills in the hints that MCP assumes.
func definitionSettings(d review.Definition) settings {
	s := maps.Clone(d.Fields)
	delete(s, "name")
	s["annotations"] = d.Annotations
	if written, ok := d.Annotations.(settings); ok || d.Annotations == nil {
		hints := settings{"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true}
		maps.Copy(hints, written)
		s["annotations"] = hints
	}
	return s
}

func schema(levels map[review.Effect]Level) judge {
	return func(s scope, before, after any) {
		for _, change := range review.CompareSchemas(before, after) {
			at := s
			at.field += change.Path
			at.show(levels[change.Effect], change.Detail, change.Before, change.After)
		}
	}
}
