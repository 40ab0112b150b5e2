package diff

import (
	"maps"

	"mcpgate/internal/review"
)

var definitionJudges = judges{
	"title":       reworded,
	"description": reworded,
	"inputSchema": schema(map[review.Effect]Level{
		review.Narrowed: Breaking, review.Withdrawn: Breaking, review.Widened: Looser,
		review.Undecided: Review, review.Declared: Note, review.Reworded: Note,
	}),
	// Callers read a result, so it is a wider one that breaks them.
	"outputSchema": schema(map[review.Effect]Level{
		review.Narrowed: Note, review.Withdrawn: Breaking, review.Widened: Breaking,
		review.Undecided: Review, review.Declared: Note, review.Reworded: Note,
	}),
	"annotations.title":           reworded,
	"annotations.readOnlyHint":    toggle(reassuring, reworded),
	"annotations.destructiveHint": toggle(reworded, reassuring),
	"annotations.idempotentHint":  toggle(reassuring, reworded),
	"annotations.openWorldHint":   toggle(reworded, reassuring),
}

var (
	reworded   = shown(Note, "changed")
	reassuring = shown(Review, "the tool now claims to be safer, so hosts may ask less before they call it")
	unjudged   = shown(Review, "changed")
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
