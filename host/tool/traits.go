package tool

import (
	"context"
	"crypto/sha256"
	"fmt"

	"mcpgate/host/database"
	"mcpgate/host/kind"
	"mcpgate/host/share"
	"mcpgate/internal/jsontree"
)

// CurrentTraits returns those of a tool's current version.
func CurrentTraits(ctx context.Context, from database.Session, owner, name string) (share.Traits, error) {
	var row storedVersion
	_, err := from.Get(ctx, &row, `SELECT v.version, v.kind, v.spec, v.args_schema FROM `+currentVersions+` WHERE t.tenant = $1 AND t.name = $2`, owner, name)
	return row.traits(), err
}

func (row storedVersion) traits() share.Traits {
	k, err := kind.Find(row.Kind)
	if err != nil { // there is no such row
		return share.Traits{}
	}
	schema, _ := jsontree.Decode(row.Schema) // both were checked at publish
	spec, _ := k.Parse(row.Spec)
	return share.Traits{
		Version: row.Number, SchemaDigest: fmt.Sprintf("%x", sha256.Sum256(jsontree.Canonical(schema))),
		Network: spec.Network || k == kind.HTTP, Secrets: spec.Secrets,
	}
}
