package review

import "reflect"

// The states of a definition, besides [InvalidInput] and [Ambiguous].
const (
	DefinitionSame     = "OBSERVED_DEFINITION_SAME"
	DefinitionChanged  = "OBSERVED_DEFINITION_CHANGED"
	AnnotationsChanged = "OBSERVED_ANNOTATIONS_CHANGED"
	NameAdded          = "OBSERVED_NAME_ADDED"
	NameRemoved        = "OBSERVED_NAME_REMOVED"
	NameAbsent         = "OBSERVED_NAME_ABSENT"
	// Unassessed is the state of a tool that may be on a page that is missing.
	Unassessed = "UNASSESSED"
)

const (
	sameObserved      = "SAME_OBSERVED"
	differentObserved = "DIFFERENT_OBSERVED"
	notAssessed       = "NOT_ASSESSED"
)

// A DefinitionDecision is the result of [CompareDefinition]. An index is -1 if there is none.
type DefinitionDecision struct {
	State  string `json:"state"`
	Reason string `json:"reason"`
	// Detail says what is wrong with a page.
	Detail string `json:"detail,omitzero"`

	BeforeCoverage string `json:"before_page_coverage"`
	AfterCoverage  string `json:"after_page_coverage"`
	BeforeReason   string `json:"before_coverage_reason"`
	AfterReason    string `json:"after_coverage_reason"`
	BeforePage     int    `json:"before_problem_page_index"`
	AfterPage      int    `json:"after_problem_page_index"`
	BeforeIndex    int    `json:"before_index"`
	AfterIndex     int    `json:"after_index"`

	Definition  string `json:"definition_relation"`
	Annotations string `json:"annotation_relation"`

	// These always say "unknown", since a saved list is no evidence for them.
	Origin        string `json:"origin_relation"`
	Authorization string `json:"authorization_relation"`
	Equivalent    bool   `json:"behavior_equivalence_proven"`
	Authorized    bool   `json:"execution_authorized"`
}

// CompareDefinition decides whether a tool's definition has changed.
func CompareDefinition(name string, before, after Listing) DefinitionDecision {
	d := DefinitionDecision{
		BeforeCoverage: before.Coverage, BeforeReason: before.reason, BeforePage: before.page, BeforeIndex: none,
		AfterCoverage: after.Coverage, AfterReason: after.reason, AfterPage: after.page, AfterIndex: none,
		Definition: Unassessed, Annotations: Unassessed, Origin: notAssessed, Authorization: notAssessed,
	}
	switch {
	case name == "":
		d.State, d.Reason = InvalidInput, "INVALID_SELECTION_TEXT"
	case before.err != nil:
		d.State, d.Reason, d.Detail = InvalidInput, "INVALID_SNAPSHOT_FACTS", "before."+before.err.Error()
	case after.err != nil:
		d.State, d.Reason, d.Detail = InvalidInput, "INVALID_SNAPSHOT_FACTS", "after."+after.err.Error()
	case before.ambiguous() || after.ambiguous():
		d.State, d.Reason = Ambiguous, "DUPLICATE_OBSERVED_NAME"
	default:
		d.BeforeIndex, d.AfterIndex = before.find(name), after.find(name)
		if d.BeforeIndex != none && d.AfterIndex != none {
			old, now := before.Tools[d.BeforeIndex], after.Tools[d.AfterIndex]
			d.Definition, d.Annotations = relation(old.Fields, now.Fields), relation(old.Annotations, now.Annotations)
		}
		d.State, d.Reason = d.conclude()
	}
	return d
}

func relation(before, after any) string {
	if reflect.DeepEqual(before, after) {
		return sameObserved
	}
	return differentObserved
}

func (d DefinitionDecision) conclude() (state, reason string) {
	switch was, is := d.BeforeIndex != none, d.AfterIndex != none; {
	case !was && d.BeforeCoverage != Complete, !is && d.AfterCoverage != Complete:
		return Unassessed, "TARGET_OBSERVATION_INCOMPLETE"
	case !was && !is:
		return NameAbsent, "ABSENT_FROM_BOTH_COMPLETE_PAGE_SETS"
	case !was:
		return NameAdded, "ABSENT_FROM_COMPLETE_BEFORE_PAGES"
	case !is:
		return NameRemoved, "ABSENT_FROM_COMPLETE_AFTER_PAGES"
	case d.Definition == differentObserved:
		return DefinitionChanged, "SELECTED_DESCRIPTOR_BYTES_DIFFER"
	case d.Annotations == differentObserved:
		return AnnotationsChanged, "SELECTED_ANNOTATION_CLAIMS_DIFFER"
	default:
		return DefinitionSame, "SELECTED_DESCRIPTOR_AND_ANNOTATIONS_SAME"
	}
}
