package diff

import (
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/review"
)

// A judge reports on a field whose value has changed. A value that is absent is nil.
type judge func(s scope, before, after any)

// judges are by the dotted path of a field.
type judges map[string]judge

// compare finds a judge for every field that differs, at any depth.
func (s scope) compare(table judges, fallback judge, before, after settings) {
	for _, key := range review.Keys(before, after) {
		old, was := before[key]
		now, is := after[key]
		oldGroup, wasGroup := old.(settings)
		nowGroup, isGroup := now.(settings)
		switch at := s.in(key); {
		case was == is && reflect.DeepEqual(old, now):
		case table[at.field] != nil:
			table[at.field](at, old, now)
		case wasGroup && isGroup:
			at.compare(table, fallback, oldGroup, nowGroup)
		default:
			fallback(at, old, now)
		}
	}
}

// shown judges every change alike.
func shown(level Level, detail string) judge {
	return func(s scope, before, after any) { s.show(level, detail, before, after) }
}

// hidden is shown for a field that may hold a secret.
func hidden(level Level, detail string) judge {
	return func(s scope, _, _ any) { s.add(level, "%s", detail) }
}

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

// members judges a list whose order does not matter. Covers reports whether one
// member makes another redundant.
func members(covers func(wide, narrow string) bool, added, removed judge) judge {
	beyond := func(list, other any) (extra []string) {
		for _, member := range as[[]string](list) {
			if !slices.ContainsFunc(as[[]string](other), func(wide string) bool { return covers(wide, member) }) {
				extra = append(extra, member)
			}
		}
		return extra
	}
	return func(s scope, before, after any) {
		if extra := beyond(after, before); extra != nil {
			added(s, nil, extra)
		}
		if extra := beyond(before, after); extra != nil {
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

// as reads a value whose type the file's format has checked, or that is absent.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

// group returns the settings under a key, which it makes if they are absent.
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

// dropAnchors removes the top-level keys that the formats ignore.
func dropAnchors(file settings) {
	for key := range file {
		if strings.HasPrefix(key, "x-") {
			delete(file, key)
		}
	}
}
