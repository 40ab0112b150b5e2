package bridge

import (
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
)

// keyLife is how long the gateway remembers a key.
const keyLife = 24 * time.Hour

// A fingerprint is equal for two calls that differ only in spacing and in the order of keys.
type fingerprint [sha256.Size]byte

func fingerprintOf(tool string, arguments jsontext.Value) fingerprint {
	arguments = arguments.Clone()
	_ = arguments.Format(jsontext.ReorderRawObjects(true)) // fails only where there are none
	return sha256.Sum256(append([]byte(catalog.PortableName(tool)+"\x00"), arguments...))
}

// unsettled holds the writes that may have run without the agent knowing. Each
// is held apart, since an agent may have meant two that are alike.
type unsettled struct {
	mu     sync.Mutex
	writes []unsettledWrite
}

type unsettledWrite struct {
	fingerprint fingerprint
	key         string
	since       time.Time
}

func (u *unsettled) add(f fingerprint, key string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = append(u.writes, unsettledWrite{f, key, time.Now()})
}

// take removes the write that a call repeats, and returns its key or "". That
// is the write with the call's own key, or else the oldest like it.
func (u *unsettled) take(f fingerprint, own string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = slices.DeleteFunc(u.writes, func(w unsettledWrite) bool { return time.Since(w.since) > keyLife })
	for _, anyKey := range []bool{false, true} {
		for i, w := range u.writes {
			if w.fingerprint == f && (anyKey || w.key == own) {
				u.writes = slices.Delete(u.writes, i, i+1)
				return w.key
			}
		}
	}
	return ""
}
