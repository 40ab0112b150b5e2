package document

import (
	"context"
	"fmt"

	"mcpgate/host/document/index"
	"mcpgate/host/fault"
)

const pageVectors = 1000

// A localCopy is an index, and how far it has followed the database.
type localCopy struct {
	// Index is nil after a failure.
	*index.Index
	// seq is that of the last change that it has seen.
	seq int64
	// generation is that of its vectors, and next the first passage whose vector it has yet to read.
	generation int64
	next       position
}

func (c *localCopy) close() {
	if c.Index != nil {
		_ = c.Close() // nothing in it is needed
	}
	*c = localCopy{}
}

// reset leaves the copy empty.
func (c *localCopy) reset() (err error) {
	c.close()
	c.Index, err = index.New()
	return c.check(err)
}

// check gives up the copy if its index has failed.
func (c *localCopy) check(err error) error {
	if err == nil {
		return nil
	}
	c.close()
	return fault.Storage.Errorf("the host could not index your documents; try again shortly").
		CausedBy(fmt.Errorf("a copy of documents needs room in TMPDIR, /var/tmp or /tmp: %w", err))
}

func (c *localCopy) measure() (s size) {
	if c.Index != nil {
		s.memory, s.disk, _ = c.Size() // if the index is broken, its next use says so
	}
	return s
}

// A target is what a search needs of a copy: all that the database had when the search began.
type target struct {
	tenant string
	totals totals
	// provider does not exist if the search needs no vectors.
	provider provider
}

func (c *localCopy) hasDocuments(t target) bool { return c.Checksum() == t.totals.Checksum }

func (c *localCopy) hasVectors(t target) bool {
	return !t.provider.exists() || c.generation == t.provider.Generation && !c.next.before(t.provider.position)
}

// catchUp does about one page of the work, and reports whether that was the last.
func (s *Service) catchUp(ctx context.Context, c *localCopy, t target) (done bool, err error) {
	if !c.hasDocuments(t) {
		if done, err = s.copyDocuments(ctx, c, t); !done {
			return false, err
		}
	}
	c.seq = max(c.seq, t.totals.Seq)
	if c.hasVectors(t) {
		return true, nil
	}
	return s.copyVectors(ctx, c, t)
}

func (s *Service) copyDocuments(ctx context.Context, c *localCopy, t target) (done bool, _ error) {
	if c.Wasteful() {
		return false, c.reset()
	}
	sources, more, err := s.readSources(ctx, t.tenant, c.seq+1)
	if err != nil {
		return false, err
	}
	if len(sources) > 0 {
		if err := c.check(c.Add(sources)); err != nil {
			return false, err
		}
		c.seq = sources[len(sources)-1].Seq
	}
	if more || c.hasDocuments(t) {
		return c.hasDocuments(t), nil
	}
	// The copy may only be newer than the search.
	if latest, err := readTotals(ctx, s.db.Session, t.tenant); err != nil || latest.Checksum == c.Checksum() {
		return err == nil, err
	}
	return s.dropDeleted(ctx, c, t.tenant)
}

// dropDeleted compares a copy that has read all changes with the list of documents.
func (s *Service) dropDeleted(ctx context.Context, c *localCopy, tenant string) (done bool, _ error) {
	var all []index.Document
	if err := s.db.Select(ctx, &all, `SELECT id, seq, stamp FROM documents WHERE tenant = $1`, tenant); err != nil {
		return false, err
	}
	exists := make(map[string]bool, len(all))
	for _, d := range all {
		if d.Seq <= c.seq && !c.Holds(d.ID, d.Stamp) { // the database has been restored
			return false, c.reset()
		}
		exists[d.ID] = true
	}
	for id := range c.IDs() {
		if !exists[id] {
			c.Remove(id)
		}
	}
	return true, nil
}

func (s *Service) copyVectors(ctx context.Context, c *localCopy, t target) (done bool, _ error) {
	if c.generation != t.provider.Generation {
		c.RemoveVectors()
		c.generation, c.next = t.provider.Generation, position{}
	}
	var page []index.Embedding
	err := s.db.Select(ctx, &page, `SELECT document, stamp, seq, number, vector FROM documents JOIN passage_vectors ON document = id
		WHERE tenant = $1 AND generation = $2 AND seq >= $3 AND (seq > $3 OR number >= $4) AND seq <= $5 ORDER BY seq, number LIMIT $6`,
		t.tenant, c.generation, c.next.Seq, c.next.Number, c.seq, pageVectors)
	if err != nil {
		return false, err
	}
	if err := c.check(c.AddVectors(page)); err != nil {
		return false, err
	}
	if len(page) < pageVectors {
		c.next = t.provider.position
	} else {
		last := page[len(page)-1]
		c.next = position{last.Seq, last.Number + 1}
	}
	return c.hasVectors(t), nil
}
