package identity

import (
	"cmp"
	"context"
	"time"
)

// An owner is the [Caller.ID] that a key's limits and idempotency records are kept under.
//
// That is normally what the route says. But some APIs, such as Jupyter, make up a
// new actor for a key on every request, and then no retry would find its record.
// Such a key keeps the first ID that any replica saw.
type owner struct {
	id       string // empty until the store has confirmed it
	marked   time.Time
	unstable bool // the route has given two different IDs in a row
}

// keepOwner marks an accepted key as in use, and gives its caller the owner's ID.
func (i *Identifier) keepOwner(ctx context.Context, r Request, entry *cacheEntry) error {
	said := entry.caller.ID
	if time.Since(entry.marked) > inUseFor/2 {
		// Without the store nothing is recorded under any ID, and the next lookup tries again.
		if first, err := i.store.MarkInUse(ctx, r.Credential, cmp.Or(entry.id, said), false); err == nil {
			entry.id, entry.marked = cmp.Or(first, said), time.Now()
		}
	}
	if entry.id == "" || entry.id == said {
		return nil
	}

	// A second lookup tells such an API from a key that has really changed hands.
	if !entry.unstable {
		again, err := i.route.get(ctx, i.transport, r, result{})
		if err != nil || again.refusal != nil {
			entry.result = again
			return err
		}
		if again.caller.ID == said {
			entry.id = said
			_, _ = i.store.MarkInUse(ctx, r.Credential, said, true) // if this fails, the next renewal finds out again
			return nil
		}
		entry.unstable = true
	}
	caller := *entry.caller
	caller.ID = entry.id
	entry.caller = &caller
	return nil
}
