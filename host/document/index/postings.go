package index

import (
	"database/sql"
	"encoding/binary"
	"hash/maphash"

	"github.com/jmoiron/sqlx"

	"mcpgate/internal/words"
)

// A term's posting list says which passages have it, and how often. A row for each list would make indexing
// slow, so a row has the lists of all terms in one bucket, for about one block of passages.
// A list is its term, its size and its postings. A posting is the step from the last passage, and a count.
const (
	buckets       = 4096
	blockPassages = 2048
	// maxBatchEntries bounds the memory of indexing.
	maxBatchEntries = 200_000
)

var bucketSeed = maphash.MakeSeed()

func bucketOf(term string) uint64 { return maphash.String(bucketSeed, term) % buckets }

// A postingBatch collects the lists of some passages.
type postingBatch struct {
	byTerm map[string]*postingList
	// byWord saves finding the terms of a word again.
	byWord map[string][]*postingList
}

type postingList struct {
	postings []byte
	last     int
}

func newPostingBatch(passages int) postingBatch {
	return postingBatch{make(map[string]*postingList, min(200*passages, maxBatchEntries/2)), map[string][]*postingList{}}
}

// add returns how many terms a passage has. Passages must come in order.
func (b postingBatch) add(id int, text string) (terms int) {
	for word, isTerm := range words.All(text) {
		if isTerm {
			b.list(word).count(id)
			terms++
			continue
		}
		lists, known := b.byWord[word]
		if !known {
			for _, term := range termsOf(word) {
				lists = append(lists, b.list(term))
			}
			b.byWord[word] = lists
		}
		for _, list := range lists {
			list.count(id)
		}
		terms += len(lists)
	}
	return terms
}

func (b postingBatch) list(term string) *postingList {
	list := b.byTerm[term]
	if list == nil {
		list = &postingList{last: -1}
		b.byTerm[term] = list
	}
	return list
}

func (l *postingList) count(id int) {
	if l.last != id {
		l.postings, l.last = append(binary.AppendUvarint(l.postings, uint64(id-l.last)), 0), id
	}
	count := &l.postings[len(l.postings)-1]
	*count = min(*count, 254) + 1
}

func (b postingBatch) full() bool { return len(b.byTerm)+len(b.byWord) >= maxBatchEntries }

// flush stores the lists, and empties the batch.
func (b postingBatch) flush(tx *sqlx.Tx, lastPassage int) error {
	var rows [buckets][]byte
	for term, list := range b.byTerm {
		row := &rows[bucketOf(term)]
		*row = appendField(appendField(*row, term), list.postings)
	}
	clear(b.byTerm)
	clear(b.byWord)
	extend, err := tx.Preparex(`INSERT INTO postings (bucket, block, lists) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET lists = CAST(lists || excluded.lists AS BLOB)`)
	for bucket := 0; bucket < buckets && err == nil; bucket++ {
		if rows[bucket] != nil {
			_, err = extend.Exec(bucket, lastPassage/blockPassages, rows[bucket])
		}
	}
	return err
}

type posting struct{ passage, count int32 }

// readPostings appends those of a term, also of removed passages.
func readPostings(bucket *sql.Stmt, term string, found []posting) ([]posting, error) {
	rows, err := bucket.Query(bucketOf(term))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var row sql.RawBytes
		if err := rows.Scan(&row); err != nil {
			return nil, err
		}
		for len(row) > 0 {
			var name, list []byte
			name, row = cutField(row)
			list, row = cutField(row)
			if string(name) != term {
				continue
			}
			for id := int32(-1); len(list) > 0; {
				step, size := binary.Uvarint(list)
				id += int32(step)
				found, list = append(found, posting{id, int32(list[size])}), list[size+1:]
			}
		}
	}
	return found, rows.Err()
}

func appendField[Field string | []byte](row []byte, field Field) []byte {
	return append(binary.AppendUvarint(row, uint64(len(field))), field...)
}

func cutField(row []byte) (field, rest []byte) {
	length, size := binary.Uvarint(row)
	return row[size:][:length], row[size:][length:]
}
