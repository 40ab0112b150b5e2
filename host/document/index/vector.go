package index

import (
	"math"
	"math/bits"

	"github.com/go-json-experiment/json"
	"github.com/jmoiron/sqlx"
)

// shortlist is how many vectors a search reads. It chooses them by their signs alone.
const shortlist = 500

// A Vector is an embedding's direction, with a signed byte for each dimension. The host's database stores it in this form.
type Vector []byte

// NewVector scales an embedding to fit, which does not change its angle to others.
func NewVector(embedding []float64) Vector {
	largest := math.SmallestNonzeroFloat64
	for _, value := range embedding {
		largest = max(largest, math.Abs(value))
	}
	v := make(Vector, len(embedding))
	for i, value := range embedding {
		v[i] = byte(int8(math.Round(value / largest * math.MaxInt8)))
	}
	return v
}

func (v Vector) signs() []uint64 {
	signs := make([]uint64, (len(v)+63)/64)
	for i, value := range v {
		signs[i/64] |= uint64(value>>7) << (i % 64)
	}
	return signs
}

// closeness is the cosine of the angle to another vector of the same size, times the length of v.
func (v Vector) closeness(other Vector) float64 {
	var product, square int
	for i, value := range other {
		product += int(int8(value)) * int(int8(v[i]))
		square += int(int8(value)) * int(int8(value))
	}
	return float64(product) / math.Sqrt(float64(max(square, 1)))
}

// An Embedding is the vector of one passage.
type Embedding struct {
	Document string `db:"document"`
	Stamp    int64  `db:"stamp"`
	Seq      int64  `db:"seq"`
	Number   int    `db:"number"`
	Vector   Vector `db:"vector"`
}

// AddVectors passes over those of documents that the index does not hold.
func (x *Index) AddVectors(embeddings []Embedding) error {
	return x.change(func(tx *sqlx.Tx) error {
		insert, err := tx.Preparex(`INSERT OR REPLACE INTO vectors (id, vector) VALUES (?, ?)`)
		for _, e := range embeddings {
			if err == nil && x.Holds(e.Document, e.Stamp) {
				id := x.documents[e.Document].first + e.Number
				x.setSigns(id, e.Vector.signs())
				_, err = insert.Exec(id, []byte(e.Vector))
			}
		}
		return err
	})
}

// RemoveVectors is for a change of model.
func (x *Index) RemoveVectors() {
	for id := range x.passages {
		x.setSigns(id, nil)
	}
}

func (x *Index) setSigns(id int, signs []uint64) {
	x.signBytes += 8 * (len(signs) - len(x.passages[id].signs))
	x.passages[id].signs = signs
}

// nearest ranks passages by their vectors.
func (x *Index) nearest(q Query, limit int) (ranking, error) {
	signs := q.Vector.signs()
	var likely ranking
	for id, p := range x.passages {
		if len(p.signs) == len(signs) && q.admits(p) {
			differences := 0
			for i, word := range p.signs {
				differences += bits.OnesCount64(word ^ signs[i])
			}
			likely = likely.offer(scored{id, -float64(differences)}, shortlist)
		}
	}
	ids := make([]int, len(likely))
	for i, s := range likely {
		ids[i] = s.passage
	}
	list, _ := json.Marshal(ids)
	var rows []struct {
		ID     int    `db:"id"`
		Vector Vector `db:"vector"`
	}
	err := x.db.Select(&rows, `SELECT id, vector FROM vectors WHERE id IN (SELECT value FROM json_each(?)) AND length(vector) = ?`, string(list), len(q.Vector))
	var best ranking
	for _, row := range rows {
		best = best.offer(scored{row.ID, q.Vector.closeness(row.Vector)}, limit)
	}
	return best, err
}
