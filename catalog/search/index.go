package search

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/jsontree"
)

// What a term weighs in each part of a tool. It counts once in each.
const (
	inName        = 0.8
	inSummary     = 0.6
	inPath        = 1.0
	inMethod      = 0.7
	inDescription = 0.4
	inArguments   = 0.3
	inArgumentDoc = 0.1
	// saturation is the weight at which a term has half of its full strength.
	saturation = 0.5
)

// How many bytes of each part are indexed.
const (
	maxSummary = 160
	maxText    = 4000
)

// An Index holds the words of one catalog's tools. It never changes, and is safe for concurrent use.
type Index struct {
	entries  []entry
	postings map[string][]posting
	// named holds the entries by the [nameKey] of their names and aliases.
	named map[string][]int
	// vocabulary holds the words of the headings, sorted, for correcting a request's.
	vocabulary []string
}

type entry struct {
	tool       *catalog.Tool
	action     action
	deprecated bool
	// depth is the number of segments in the route's path.
	depth int
}

// A posting says how much a term tells of one tool.
type posting struct {
	entry int32
	// strength is from 0 to 1.
	strength float32
	// share is the term's part of the tool's headings: its name, its first
	// sentence and its path. A tool's shares add up to 1.
	share float32
}

var (
	markup      = regexp.MustCompile(`</?[a-z]+( [^<>]*)?>|https?://[^\s)]+`)
	deprecation = regexp.MustCompile(`(?i)^\W*deprecated\b\W*`)
	sentenceEnd = regexp.MustCompile(`[.!?]\s|\n|。`)
	placeholder = regexp.MustCompile(`\{[^}]*\}`)
)

// NewIndex indexes tools.
func NewIndex(tools []*catalog.Tool) *Index {
	b := builder{Index{postings: map[string][]posting{}, named: map[string][]int{}}, stemmer{}, map[string]bool{}}
	for _, t := range tools {
		b.add(t)
	}
	x := b.index
	x.vocabulary = slices.Sorted(maps.Keys(b.vocabulary))
	return &x
}

type builder struct {
	index Index
	stemmer
	vocabulary map[string]bool
}

func (b *builder) add(t *catalog.Tool) {
	description := strings.TrimSpace(markup.ReplaceAllString(clip(t.Description, maxText), " "))
	deprecated := deprecation.FindString(description)
	description = description[len(deprecated):]
	summary := sentenceEnd.Split(clip(description, maxSummary), 2)[0]
	method, path, _ := strings.Cut(t.Route, " ")
	arguments, argumentDocs := argumentTexts(t)

	weights, shares, headings := map[string]float64{}, map[string]float64{}, 0.0
	weigh := func(terms []string, weight float64) (distinct []string) {
		distinct = slices.Compact(slices.Sorted(slices.Values(terms)))
		for _, term := range distinct {
			weights[term] += weight
		}
		return distinct
	}
	heading := func(text string, weight float64) {
		words := keywords(text)
		if len(words) == 0 {
			return
		}
		headings++
		terms := weigh(b.stems(words), weight)
		for _, term := range terms {
			shares[term] += 1 / float64(len(terms))
		}
		weigh(b.stems(pairs(words)), weight)
		for _, word := range words {
			weights[verbatim(word)] = max(weight, weights[verbatim(word)])
			b.vocabulary[word] = true
		}
	}
	heading(t.Name, inName)
	heading(clip(t.Title, maxSummary)+" "+summary, inSummary)
	heading(placeholder.ReplaceAllString(path, ""), inPath)
	weigh(b.stems(keywords(impliedVerbs(method, path))), inMethod)
	weigh(b.stems(keywords(description[len(summary):])), inDescription)
	weigh(b.stems(keywords(arguments)), inArguments)
	weigh(b.stems(keywords(argumentDocs)), inArgumentDoc)

	x, id := &b.index, len(b.index.entries)
	for term, weight := range weights {
		x.postings[term] = append(x.postings[term], posting{int32(id), float32(weight / (weight + saturation)), float32(shares[term] / max(1, headings))})
	}
	for _, name := range append([]string{t.Name}, t.Aliases...) {
		key := cmp.Or(nameKey(name), name) // An empty query names no tool.
		x.named[key] = append(x.named[key], id)
	}
	does := toolAction(t, b.stems(split(t.Name)), b.stems(split(summary)))
	x.entries = append(x.entries, entry{t, does, deprecated != "", strings.Count(path, "/")})
}

// argumentTexts returns the names of a tool's arguments with the values that they allow, and their descriptions.
func argumentTexts(t *catalog.Tool) (names, descriptions string) {
	var named, described []string
	for _, keyword := range jsontree.Members(t.InputSchema()) {
		if keyword.Name != "properties" {
			continue
		}
		for _, property := range jsontree.Members(keyword.Value) {
			if property.Name == "idempotencyKey" { // The gateway gives every write the same one.
				continue
			}
			named = append(named, property.Name)
			for _, field := range jsontree.Members(property.Value) {
				switch field.Name {
				case "enum":
					named = append(named, clip(string(field.Value), maxSummary))
				case "description":
					value, _ := jsontree.Decode(field.Value) // The schema is valid JSON.
					text, _ := value.(string)
					described = append(described, clip(text, maxSummary))
				}
			}
		}
	}
	return clip(strings.Join(named, " "), maxText), clip(strings.Join(described, " "), maxText)
}

// nameKey is the same for list_issues, listIssues and "list issues".
func nameKey(name string) string { return strings.Join(split(name), "") }
