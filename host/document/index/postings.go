package index

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/jmoiron/sqlx"

	"mcpgate/internal/words"
)

// A term's posting list says which passages have it, and how often. A row for each list would make indexing
// slow, so a row has the lists of all terms in one bucket, for about one block of passages.
// A list is its term, its size and its postings. A posting is the step from the last passage, and a count.
const (
	buckets       = 1024
	blockPassages = 2048
	// maxBatchWords bounds the memory of indexing.
	maxBatchWords = 100_000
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

func newPostingBatch() postingBatch {
	return postingBatch{map[string]*postingList{}, map[string][]*postingList{}}
}

// add returns how many terms a passage has. Passages must come in order.
func (b postingBatch) add(id int, text string) (terms int) {
	for word := range words.All(text) {
		lists, known := b.byWord[word]
		if !known {
			for _, term := range termsOf(word) {
				if b.byTerm[term] == nil {
					b.byTerm[term] = &postingList{last: -1}
				}
				lists = append(lists, b.byTerm[term])
			}
			b.byWord[word] = lists
		}
		for _, list := range lists {
			if list.last != id {
				list.postings, list.last = append(binary.AppendUvarint(list.postings, uint64(id-list.last)), 0), id
			}
			count := &list.postings[len(list.postings)-1]
			*count = min(*count, 254) + 1
		}
		terms += len(lists)
	}
	return terms
}

func (b postingBatch) full() bool { return len(b.byWord) >= maxBatchWords }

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

// postings appends those of a term, but for removed passages.
func (x *Index) postings(found []posting, term string) ([]posting, error) {
	var rows [][]byte
	err := x.db.Select(&rows, `SELECT lists FROM postings WHERE bucket = ?`, bucketOf(term))
	for _, row := range rows {
		for len(row) > 0 {
			var name, list []byte
			name, row = cutField(row)
			list, row = cutField(row)
			if string(name) != term {
				continue
			}
			for id := int32(-1); len(list) > 0; {
				step, size := binary.Uvarint(list)
				if id += int32(step); x.passages[id].document != nil {
					found = append(found, posting{id, int32(list[size])})
				}
				list = list[size+1:]
			}
		}
	}
	return found, err
}

func appendField[Field string | []byte](row []byte, field Field) []byte {
	return append(binary.AppendUvarint(row, uint64(len(field))), field...)
}

func cutField(row []byte) (field, rest []byte) {
	length, size := binary.Uvarint(row)
	return row[size:][:length], row[size:][length:]
}
