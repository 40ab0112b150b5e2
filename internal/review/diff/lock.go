package diff

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"mcpgate/catalog/lockfile"
	"mcpgate/internal/jsontree"
	"mcpgate/internal/review"
)

// CompareLocks reports what changes from one lock file to another.
func CompareLocks(before, after lockfile.File) *Report {
	r := new(Report)
	scope{report: r}.compareLockFiles(before, after)
	r.sort()
	return r
}

var errOneLock = errors.New("a lock file can be compared only with another: to compare it with its servers, run `mcpgate diff --live CONFIG`")

func (s scope) compareLockFiles(before, after lockfile.File) {
	for _, name := range review.Keys(before, after) {
		s.source = name
		s.comparePins(before[name], after[name])
	}
}

var judgeLock = toggle(
	withoutValues(Review, "tools that are not in the lock file are now withheld"),
	withoutValues(Looser, "whatever the MCP servers list is now served"))

// compareLockedSource compares what two configs pin of one MCP source.
func (s scope) compareLockedSource(old, now endpoint, oldName, nowName string) {
	if old.Lock == nil || now.Lock == nil {
		return
	}
	oldFile, _ := os.Stat(old.Lock.Path) // This is nil for a file that is absent, and SameFile is then false.
	nowFile, _ := os.Stat(now.Lock.Path)
	switch {
	case old.Lock.Pinned == nil || now.Lock.Pinned == nil:
		s.in("lock").add(Review, "a lock file is missing, so the pinned tools were not compared")
		return
	case os.SameFile(oldFile, nowFile):
		s.report.caveat("Both configs read the same %s, so no edit of it shows. To see those, compare the two lock files.", now.Lock.Path)
	}
	s.comparePins(old.Lock.Pinned[oldName], now.Lock.Pinned[nowName])
}

// comparePins makes no change a mere note. The text is someone else's, and goes to a model.
func (s scope) comparePins(before, after lockfile.Source) {
	first := len(s.report.Findings)
	if before.Instructions != after.Instructions {
		s.in("instructions").show(Review, "changed", before.Instructions, after.Instructions)
	}
	for _, name := range review.Keys(before.Tools, after.Tools) {
		s.tool = name
		old, now := before.Tools[name], after.Tools[name]
		switch {
		case now == nil:
			s.add(Breaking, "was removed")
		case old == nil:
			s.show(Review, "was added", nil, string(now))
		case !bytes.Equal(old, now):
			s.comparePinnedTool(old, now)
		}
	}
	for i := range s.report.Findings[first:] {
		if f := &s.report.Findings[first+i]; f.Level == Note {
			f.Level = Review
		}
	}
}

// comparePinnedTool shows both definitions whole if the judges, which go by meaning, leave out any new text.
func (s scope) comparePinnedTool(before, after []byte) {
	first := len(s.report.Findings)
	old, now := pinnedTree(before), pinnedTree(after)
	s.compare(definitionJudges, unknownField, pinnedSettings(before), pinnedSettings(after))

	known, judged := map[string]bool{}, s.report.Findings[first:]
	collectTexts(old, known)
	for _, f := range judged {
		shown, _ := jsontree.Decode([]byte(valueText([]any{f.After}))) // It was just encoded.
		collectTexts(shown, known)
	}
	texts := map[string]bool{}
	collectTexts(now, texts)
	unseen := slices.ContainsFunc(slices.Collect(maps.Keys(texts)), func(text string) bool {
		return !known[text] && !slices.ContainsFunc(judged, func(f Finding) bool { return strings.Contains(f.Field+f.Detail, text) })
	})
	if unseen || len(judged) == 0 {
		s.show(Review, "the whole definition", string(before), string(after))
	}
}

func pinnedTree(definition []byte) settings {
	tree, _ := jsontree.DecodeCanonical(definition) // A lock file holds only objects.
	return as[settings](tree)
}

func pinnedSettings(definition []byte) settings {
	fields := pinnedTree(definition)
	return definitionSettings(review.Definition{Fields: fields, Annotations: fields["annotations"]})
}

// collectTexts adds every string and every member's name in a tree.
func collectTexts(tree any, into map[string]bool) {
	switch tree := tree.(type) {
	case string:
		into[tree] = true
	case []any:
		for _, item := range tree {
			collectTexts(item, into)
		}
	case settings:
		for name, value := range tree {
			into[name] = true
			collectTexts(value, into)
		}
	}
}
