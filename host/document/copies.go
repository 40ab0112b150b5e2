package document

import (
	"context"
	"sync"
	"time"
)

const maxIdleTime = 24 * time.Hour

// A size is what copies take. Each also has at most one open file, and half a MiB of SQLite's cache.
type size struct{ copies, memory, disk int64 }

// copies are those of one replica. Beyond the limit, the least recently used go.
type copies struct {
	limit size

	mu       sync.Mutex
	byTenant map[string]*heldCopy
}

type heldCopy struct {
	// The lock of copies guards these.
	size   size
	usedAt time.Time
	// reached is the copy's seq after its last use.
	reached int64

	mu sync.Mutex
	localCopy
	dropped bool
}

func newCopies() *copies {
	return &copies{limit: size{copies: 128, memory: 128 << 20, disk: 4 << 30}, byTenant: map[string]*heldCopy{}}
}

// use lends out a tenant's copy, which may be new and empty.
func (c *copies) use(tenant string, work func(*localCopy) error) error {
	defer c.trim(tenant)
	held := c.lock(tenant)
	defer held.mu.Unlock()
	if held.Index == nil {
		if err := held.reset(); err != nil {
			return err
		}
	}
	err := work(&held.localCopy)
	measured := held.measure()
	c.mu.Lock()
	defer c.mu.Unlock()
	held.size, held.reached = measured, held.seq
	return err
}

// reached returns the seq of the last change that a tenant's copy has seen. It does not wait for one that is in use.
func (c *copies) reached(tenant string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := c.byTenant[tenant]; held != nil {
		return held.reached
	}
	return 0
}

func (c *copies) lock(tenant string) *heldCopy {
	for {
		c.mu.Lock()
		held := c.byTenant[tenant]
		if held == nil {
			held = &heldCopy{}
			c.byTenant[tenant] = held
		}
		held.usedAt = time.Now()
		c.mu.Unlock()
		if held.mu.Lock(); !held.dropped {
			return held
		}
		held.mu.Unlock()
	}
}

// trim drops others' copies until all fit. One that is too large by itself stays, or it could never be searched.
func (c *copies) trim(keep string) {
	for {
		var total size
		var oldest string
		c.mu.Lock()
		for tenant, held := range c.byTenant {
			total = size{total.copies + 1, total.memory + held.size.memory, total.disk + held.size.disk}
			if tenant != keep && (oldest == "" || held.usedAt.Before(c.byTenant[oldest].usedAt)) {
				oldest = tenant
			}
		}
		c.mu.Unlock()
		if oldest == "" || total.copies <= c.limit.copies && total.memory <= c.limit.memory && total.disk <= c.limit.disk {
			return
		}
		c.drop(oldest)
	}
}

func (c *copies) drop(tenant string) {
	c.mu.Lock()
	held := c.byTenant[tenant]
	delete(c.byTenant, tenant)
	c.mu.Unlock()
	if held != nil {
		held.mu.Lock()
		defer held.mu.Unlock()
		held.dropped = true
		held.close()
	}
}

// lastUses says which tenants have copies, and when each was last used.
func (c *copies) lastUses() map[string]time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	uses := make(map[string]time.Time, len(c.byTenant))
	for tenant, held := range c.byTenant {
		uses[tenant] = held.usedAt
	}
	return uses
}

// dropUnneededCopies is how the copy of an erased tenant leaves every replica.
func (s *Service) dropUnneededCopies(ctx context.Context, now time.Time) error {
	for tenant, usedAt := range s.copies.lastUses() {
		t, err := readTotals(ctx, s.db.Session, tenant)
		if err != nil {
			return err
		}
		if t.Documents == 0 || now.Sub(usedAt) > maxIdleTime {
			s.copies.drop(tenant)
		}
	}
	return nil
}
