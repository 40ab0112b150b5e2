package gate

// These give the tests in package gate_test a view of the queues.

const SmallBodyBytes = smallBodyBytes

// BlockParsing keeps large bodies from being parsed, until unblock is called.
func (g *Gate) BlockParsing() (unblock func()) { return g.parsing.block() }

// BlockDecoding keeps large arguments from being decoded, until unblock is called.
func (g *Gate) BlockDecoding() (unblock func()) { return g.decoding.block() }

func (q *bodyQueue) block() (unblock func()) {
	q.bytes.TryAcquire(largeBytesAtOnce)
	return func() { q.bytes.Release(largeBytesAtOnce) }
}

// Load returns how many calls hold a slot of the endpoint, and how many hold or
// wait for one of their caller's.
func (g *Gate) Load(path string) (admitted, queued int) {
	slots := (*g.endpoints.Load())[path].slots
	for _, k := range []*keyedSemaphore{slots.checking, slots.upstream} {
		k.mu.Lock()
		for _, s := range k.byKey {
			queued += max(s.users, 1) // an entry without users would be a leak
		}
		k.mu.Unlock()
	}
	slots.mu.Lock()
	defer slots.mu.Unlock()
	return slots.taken, queued
}
