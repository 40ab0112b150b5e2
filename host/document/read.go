package document

import (
	"context"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

const (
	// maxListBytes leaves room for the rest of a result of 1 MiB.
	maxListBytes = 1_000_000
	// smallBytes is the size up to which a document is read without a wait.
	smallBytes = 64 << 10

	selectWithContent = `SELECT ` + documentColumns + `, content FROM documents JOIN document_contents ON document = id`
)

// A reference names a document.
type reference struct {
	ID   string `json:"id,omitzero"`
	Name string `json:"name,omitzero"`
}

// find completes a query with the condition that picks the document.
func (r reference) find(ctx context.Context, from database.Session, tenant string, into any, query string) (err error) {
	var found bool
	switch {
	case r.ID != "":
		found, err = from.Get(ctx, into, query+` WHERE tenant = $1 AND id = $2`, tenant, strings.ReplaceAll(r.ID, "\x00", "?"))
	case r.Name != "":
		found, err = from.Get(ctx, into, query+` WHERE tenant = $1 AND name = $2`, tenant, []byte(r.Name))
	default:
		return fault.ArgsInvalid.Errorf("give the document's id or its name").With("field", "name")
	}
	switch {
	case found || err != nil:
		return err
	case r.ID != "":
		return fault.DocsNotFound.Errorf("you have no document with the id %s; if that is its name, pass it as name", mcpcore.Quote(r.ID))
	}
	return fault.DocsNotFound.Errorf("you have no document named %s; host.docs.list shows yours", mcpcore.Quote(r.Name))
}

type getArgs struct {
	reference
	// Text is true for content and false for content_base64. Without it, a document comes as content if that fits a reply.
	Text *bool `json:"text,omitzero"`
}

type getResult struct {
	document
	Content *string `json:"content,omitzero" db:"-"`
	Base64  []byte  `json:"content_base64,omitzero" db:"content"`
}

func (s *Service) get(ctx context.Context, caller *api.Caller, args getArgs) (result getResult, _ error) {
	var size int
	if err := args.find(ctx, s.db.Session, caller.Tenant, &size, `SELECT bytes FROM documents`); err != nil {
		return result, err
	}
	if size > smallBytes {
		release, err := s.largeReads.Take(ctx, caller.Tenant)
		if err != nil {
			return result, err
		}
		context.AfterFunc(ctx, release) // the reply takes many times the size, until it has been sent
	}
	if err := args.find(ctx, s.db.Session, caller.Tenant, &result, selectWithContent); err != nil {
		return result, err
	}
	if text := string(result.Base64); args.Text != nil && *args.Text || args.Text == nil && fitsReply(text) {
		result.Content, result.Base64 = &text, nil
	}
	return result, nil
}

// fitsReply is false only for a large text that is full of quotes or control characters. A reply holds it twice, and once escaped twice.
func fitsReply(text string) bool {
	const rest = 64 << 10
	escaped := mcpcore.String(text)
	return len(escaped)+len(mcpcore.String(string(escaped)))+rest <= mcpcore.MaxAnswerBytes
}

type listArgs struct {
	Prefix string `json:"prefix,omitzero"`
	Limit  int    `json:"limit,omitzero" schema:"minimum: 1, maximum: 1000, default: 100"`
	Cursor string `json:"cursor,omitzero"`
}

type listResult struct {
	Documents []document `json:"documents"`
	// Cursor is the last name, if others follow.
	Cursor string `json:"next_cursor,omitzero"`
}

func (s *Service) list(ctx context.Context, caller *api.Caller, args listArgs) (listResult, error) {
	var all []document
	// No name has a NUL, and UTF-8 has no byte 0xff.
	first, end := []byte(max(args.Prefix, args.Cursor+"\x00")), []byte(args.Prefix+"\xff")
	err := s.db.Select(ctx, &all, `SELECT `+documentColumns+` FROM documents WHERE tenant = $1 AND name >= $2 AND name < $3 ORDER BY name LIMIT $4`,
		caller.Tenant, first, end, args.Limit+1)
	size := 0
	for i, d := range all {
		const otherFields = 300
		if size += len(mcpcore.String(d.Name)) + len(d.Metadata) + otherFields; i == args.Limit || size > maxListBytes {
			return listResult{all[:i], all[i-1].Name}, err
		}
	}
	return listResult{Documents: all}, err
}
