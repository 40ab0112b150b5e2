// Package index is a searchable copy of one tenant's passages, in a temporary SQLite database.
// That has no name on disk, so nothing of it outlives its process.
//
// It ranks by BM25 itself. FTS5 does that one row at a time, which is too slow for a query with common words.
package index

import (
	"errors"
	"iter"
	"maps"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite" // the driver sqlite

	"mcpgate/host/document/passage"
)

const schema = `
	PRAGMA temp_store = file; PRAGMA journal_mode = off; PRAGMA page_size = 8192; PRAGMA cache_size = -512;
	CREATE TABLE passages (id INTEGER PRIMARY KEY, position INTEGER NOT NULL, text BLOB NOT NULL);
	CREATE TABLE vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
	CREATE TABLE postings (bucket INTEGER NOT NULL, block INTEGER NOT NULL, lists BLOB NOT NULL, PRIMARY KEY (bucket, block))`

// A Document is one version of one.
type Document struct {
	ID      string `db:"id"`
	Name    string `db:"name"`
	Version int64  `db:"version"`
	// Seq orders a tenant's changes. Stamp is random, so it also tells apart those before and after a restore.
	Seq   int64 `db:"seq"`
	Stamp int64 `db:"stamp"`
}

// A Source is a document with its text.
type Source struct {
	Document
	Text  string
	Spans []passage.Span
	// JSON says that the text has JSON's escapes.
	JSON bool
}

// Passage returns what one says, which in JSON is not how it is written.
func (s *Source) Passage(number int) string {
	text := s.Text[s.Spans[number].Start:s.Spans[number].End]
	if s.JSON {
		return unescapeJSON(text)
	}
	return text
}

// An Index is not safe for concurrent use. After an error it can only be closed.
type Index struct {
	db        *sqlx.DB
	documents map[string]*held
	// passages are numbered in the order of adding. Those of a removed document stay, in the postings too.
	passages []heldPassage
	// These count only the documents that are there now.
	checksum               int64
	live, terms, nameBytes int
	signBytes              int
}

type held struct {
	Document
	first, count int
}

type heldPassage struct {
	// document is nil once that has been removed.
	document *held
	terms    int
	// signs has a bit for each dimension of the passage's vector, or is nil.
	signs []uint64
}

// New returns an empty index. It takes a file, in the system's folder for temporary ones, once it outgrows its cache.
func New() (*Index, error) {
	db := sqlx.MustOpen("sqlite", "")
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Index{db: db, documents: map[string]*held{}}, nil
}

// Close frees the file.
func (x *Index) Close() error { return x.db.Close() }

// Checksum is the exclusive or of the documents' stamps.
func (x *Index) Checksum() int64 { return x.checksum }

// IDs yields those of all documents. They may be removed meanwhile.
func (x *Index) IDs() iter.Seq[string] { return maps.Keys(x.documents) }

// Holds reports whether the index has a document with this stamp.
func (x *Index) Holds(id string, stamp int64) bool {
	d := x.documents[id]
	return d != nil && d.Stamp == stamp
}

// Wasteful reports whether removed passages take so much room that a new index would be better.
func (x *Index) Wasteful() bool { return len(x.passages) > 2*x.live+1000 }

// Size returns about how many bytes the index takes in memory, and on disk.
func (x *Index) Size() (memory, disk int64, err error) {
	err = x.db.Get(&disk, `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`)
	return int64(200*len(x.documents) + x.nameBytes + 40*cap(x.passages) + x.signBytes), disk, err
}

// Add indexes documents, each in place of any other version.
func (x *Index) Add(sources []Source) error {
	return x.change(func(tx *sqlx.Tx) error {
		insert, err := tx.Preparex(`INSERT INTO passages (id, position, text) VALUES (?, ?, ?)`)
		if err != nil {
			return err
		}
		passages := 0
		for _, source := range sources {
			passages += len(source.Spans)
		}
		batch := newPostingBatch(passages)
		for _, source := range sources {
			x.Remove(source.ID)
			d := &held{source.Document, len(x.passages), len(source.Spans)}
			x.documents[d.ID] = d
			x.checksum ^= d.Stamp
			x.live += d.count
			x.nameBytes += len(d.Name)
			for number, span := range source.Spans {
				id := len(x.passages)
				if _, err := insert.Exec(id, span.Offset, []byte(source.Text[span.Start:span.End])); err != nil {
					return err
				}
				terms := batch.add(id, source.Passage(number))
				if number == 0 { // in every passage, a name would fill the results with one document
					terms += batch.add(id, d.Name)
				}
				x.passages = append(x.passages, heldPassage{document: d, terms: terms})
				x.terms += terms
				if batch.full() {
					if err := batch.flush(tx, id); err != nil {
						return err
					}
				}
			}
		}
		return batch.flush(tx, len(x.passages))
	})
}

// Remove makes sure that no search finds a document.
func (x *Index) Remove(id string) {
	d := x.documents[id]
	if d == nil {
		return
	}
	delete(x.documents, id)
	x.checksum ^= d.Stamp
	x.live -= d.count
	x.nameBytes -= len(d.Name)
	for i := d.first; i < d.first+d.count; i++ {
		x.terms -= x.passages[i].terms
		x.setSigns(i, nil)
		x.passages[i].document = nil
	}
}

func (x *Index) change(do func(*sqlx.Tx) error) error {
	tx, err := x.db.Beginx()
	if err != nil {
		return err
	}
	return errors.Join(do(tx), tx.Commit()) // without a journal there is no way back
}
