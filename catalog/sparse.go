package catalog

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// actorVariable is what an expression reads as actor.
func (c Caller) actorVariable() any {
	if !c.Sparse {
		return c.Actor
	}
	return sparseMap{types.NewStringStringMap(types.DefaultTypeAdapter, c.Actor)}
}

// A sparseMap has the empty string under every key that it lacks.
type sparseMap struct{ traits.Mapper }

func (m sparseMap) Find(key ref.Val) (ref.Val, bool) { return m.Get(key), true }

func (m sparseMap) Get(key ref.Val) ref.Val {
	if value, found := m.Mapper.Find(key); found {
		return value
	}
	return types.String("")
}
