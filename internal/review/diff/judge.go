package diff

import (
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/review"
)

// A judge adds the findings for a field whose value has changed. An absent value is nil.
type judge func(s scope, before, after any)

// judges maps a field's dotted path to its judge.
type judges map[string]judge

// compare calls the judge of every field that differs, at any depth. A field that
// is not in the table goes to fallback.
func (s scope) compare(table judges, fallback judge, before, after settings) {
	for _, key := range review.Keys(before, after) {
		old, was := before[key]
		now, is := after[key]
		oldGroup, wasGroup := old.(settings)
		nowGroup, isGroup := now.(settings)
		switch at := s.in(key); {
		case was == is && reflect.DeepEqual(old, now): // Unchanged.
		case table[at.field] != nil:
			table[at.field](at, old, now)
		case wasGroup && isGroup:
			at.compare(table, fallback, oldGroup, nowGroup)
		default:
			fallback(at, old, now)
		}
	}
}

// withValues reports every change at one level, with the old and the new value.
func withValues(level Level, detail string) judge {
	return func(s scope, before, after any) { s.show(level, detail, before, after) }
}

// withoutValues is withValues for a field whose value may be a secret, or adds nothing.
func withoutValues(level Level, detail string) judge {
	return func(s scope, _, _ any) { s.add(level, "%s", detail) }
}

// all runs several judges.
func all(each ...judge) judge {
	return func(s scope, before, after any) {
		for _, judge := range each {
			judge(s, before, after)
		}
	}
}

// toggle picks a judge by whether a field is now set.
func toggle(on, off judge) judge {
	return func(s scope, before, after any) {
		if after == nil || after == false {
			off(s, before, after)
		} else {
			on(s, before, after)
		}
	}
}

// members judges a list whose order does not matter. covers reports whether one
// member makes another redundant.
func members(covers func(wide, narrow string) bool, added, removed judge) judge {
	uncovered := func(list, other any) (extra []string) {
		for _, member := range as[[]string](list) {
			if !slices.ContainsFunc(as[[]string](other), func(wide string) bool { return covers(wide, member) }) {
				extra = append(extra, member)
			}
		}
		return extra
	}
	return func(s scope, before, after any) {
		if extra := uncovered(after, before); extra != nil {
			added(s, nil, extra)
		}
		if extra := uncovered(before, after); extra != nil {
			removed(s, extra, nil)
		}
	}
}

func equal(a, b string) bool { return a == b }

// entries judges each entry of a map.
func entries(added, removed, edited judge) judge {
	return func(s scope, before, after any) {
		old, now := as[settings](before), as[settings](after)
		for _, key := range review.Keys(old, now) {
			_, was := old[key]
			_, is := now[key]
			switch at := s.in(key); {
			case !was:
				added(at, nil, now[key])
			case !is:
				removed(at, old[key], nil)
			case !reflect.DeepEqual(old[key], now[key]):
				edited(at, old[key], now[key])
			}
		}
	}
}

func eachEntry(j judge) judge { return entries(j, j, j) }

// pairUp matches old items with new ones and calls compare on each pair. It tries
// the matchers in order, and returns the items that none of them paired.
func pairUp[T any](before, after []T, compare func(old, now T), matchers ...func(old, now T) bool) (removed, added []T) {
	removed, added = before, slices.Clone(after)
	for _, matches := range matchers {
		var unmatched []T
		for _, old := range removed {
			i := slices.IndexFunc(added, func(now T) bool { return matches(old, now) })
			if i < 0 {
				unmatched = append(unmatched, old)
				continue
			}
			compare(old, added[i])
			added = slices.Delete(added, i, i+1)
		}
		removed = unmatched
	}
	return removed, added
}

// as converts a value whose type the file's schema has checked. An absent value becomes the zero T.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

// group returns the settings under a key, and creates them if they are absent.
func group(parent settings, key string) settings {
	if parent[key] == nil {
		parent[key] = settings{}
	}
	return as[settings](parent[key])
}

func settingsOf[V any](m map[string]V) settings {
	out := settings{}
	for key, value := range m {
		out[key] = value
	}
	return out
}

// dropAnchors removes the top-level x- keys, which only hold YAML anchors.
func dropAnchors(file settings) {
	for key := range file {
		if strings.HasPrefix(key, "x-") {
			delete(file, key)
		}
	}
}
