package diff

import "testing"

func TestOverridesAreJudgedByTheirEffect(t *testing.T) {
	const staff = `require: "actor.id == 'a'"`
	for _, c := range []struct{ before, after, forward, backward string }{
		// Another way to say the same is no change.
		{`[{match: {sources: hr}, ` + staff + `}]`, `[{match: {tools: hr_shop.order}, ` + staff + `}, {match: {tools: hr_shop.about}, ` + staff + `}]`, "", ""},
		{`[{match: {sources: wiki}, ` + staff + `, hide: $.a}]`, `[{match: {tools: "wiki_*"}, hide: $.a}, {match: {tools: "wiki_*"}, ` + staff + `}]`, "", ""},
		// Of an MCP server, each pattern counts by itself.
		{`[{match: {tools: [wiki_a, wiki_b]}, ` + staff + `}]`, `[{match: {tools: [wiki_a]}, ` + staff + `}]`, "looser", "breaking"},
		{`[{match: {sources: wiki}, hide: $.a}]`, `[]`, "looser", "breaking"},
		{`[{match: {tools: wiki_a}, write: false}]`, `[]`, "breaking", "looser"},
		{`[{match: {sources: wiki}, write: false}, {match: {tools: wiki_a}, write: true}]`, `[{match: {tools: wiki_a}, write: true}, {match: {sources: wiki}, write: false}]`, "review", "review"},
		{`[{match: {sources: wiki}, allow: true}]; CORP.default=deny`, `[]; CORP.default=deny`, "breaking", "looser"},
		{`[{match: {sources: hr}, allow: true}]; CORP.default=deny`, `[]; CORP.default=deny`, "breaking", "looser"},
		// A catalog's edit can take a tool out of an entry.
		{`[{match: {tags: money}, ` + staff + `}]; TOOL.tags=[money]`, `[{match: {tags: money}, ` + staff + `}]; TOOL.tags=null`, "looser review", "breaking note"},
	} {
		change{"CORP.overrides=" + c.after, c.forward, c.backward, corp + "; CORP.overrides=" + c.before}.check(t)
	}
}
