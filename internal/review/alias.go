package review

import "slices"

// The states of an alias, besides [InvalidInput].
const (
	AliasUnchanged = "UNCHANGED"
	OriginChanged  = "ORIGIN_CHANGED"
	AliasAdded     = "ADDED"
	AliasRemoved   = "REMOVED"
	AliasAbsent    = "ABSENT"
	// Ambiguous is the state of every name if either list has a duplicate name.
	Ambiguous = "AMBIGUOUS"
)

// An Alias is a name that an agent calls, and the tool that it resolves to.
type Alias struct {
	Server   string `json:"server"`
	Original string `json:"original_name"`
	Exposed  string `json:"exposed_name"`
}

// Aliases is an indexed list, which can be used in many comparisons.
type Aliases struct {
	rows  []Alias
	blank bool
	nameIndex
}

// NewAliases indexes rows.
func NewAliases(rows []Alias) Aliases {
	blank := slices.ContainsFunc(rows, func(a Alias) bool { return a.Server == "" || a.Original == "" || a.Exposed == "" })
	return Aliases{rows, blank, newNameIndex(rows, func(a Alias) string { return a.Exposed })}
}

// An AliasDecision is the result of [CompareAlias]. An index is -1 if there is none.
type AliasDecision struct {
	State       string `json:"state"`
	Reason      string `json:"reason"`
	BeforeIndex int    `json:"before_index"`
	AfterIndex  int    `json:"after_index"`
	// ConflictList is BEFORE or AFTER: the list that has a name twice.
	ConflictList   string `json:"conflict_catalog"`
	ConflictFirst  int    `json:"conflict_first_index"`
	ConflictSecond int    `json:"conflict_second_index"`
	Authorized     bool   `json:"execution_authorized"`
}

// CompareAlias decides whether a name resolves to a different tool.
func CompareAlias(name string, before, after Aliases) AliasDecision {
	d := AliasDecision{BeforeIndex: none, AfterIndex: none, ConflictFirst: none, ConflictSecond: none}
	if name == "" || before.blank || after.blank {
		d.State, d.Reason = InvalidInput, "INVALID_CATALOG_COLUMNS"
		return d
	}
	if before.ambiguous() || after.ambiguous() {
		d.State, d.Reason = Ambiguous, "DUPLICATE_EXPOSED_NAME"
		d.ConflictList, d.ConflictFirst, d.ConflictSecond = "BEFORE", before.first, before.second
		if !before.ambiguous() {
			d.ConflictList, d.ConflictFirst, d.ConflictSecond = "AFTER", after.first, after.second
		}
		return d
	}
	d.BeforeIndex, d.AfterIndex = before.find(name), after.find(name)
	switch {
	case d.BeforeIndex == none && d.AfterIndex == none:
		d.State, d.Reason = AliasAbsent, "ALIAS_NOT_IN_SUPPLIED_CATALOGS"
	case d.BeforeIndex == none:
		d.State, d.Reason = AliasAdded, "ALIAS_ADDED_TO_SUPPLIED_CATALOG"
	case d.AfterIndex == none:
		d.State, d.Reason = AliasRemoved, "ALIAS_REMOVED_FROM_SUPPLIED_CATALOG"
	case before.rows[d.BeforeIndex] == after.rows[d.AfterIndex]:
		d.State, d.Reason = AliasUnchanged, "SAME_DECLARED_ORIGIN"
	default:
		d.State, d.Reason = OriginChanged, "DIFFERENT_DECLARED_ORIGIN"
	}
	return d
}
