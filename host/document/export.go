package document

import (
	"context"
	"fmt"

	"mcpgate/host/api"
	"mcpgate/host/fault"
)

var extensions = map[string]string{mimePlain: ".txt", mimeMarkdown: ".md", mimeJSON: ".json", mimeCSV: ".csv"}

// export names each file by its document's id, since a name may be longer than a file's can be. The lists have the names.
func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	caller := &api.Caller{Tenant: tenant}
	for number, args := 1, (listArgs{Limit: 1000}); ; number++ {
		page, err := s.list(ctx, caller, args)
		if err != nil {
			return err
		}
		var exported []document
		for _, listed := range page.Documents {
			var d getResult
			err := reference{ID: listed.ID}.find(ctx, s.db.Session, tenant, &d, selectWithContent)
			if fault.Is(err, fault.DocsNotFound) { // it has been deleted meanwhile
				continue
			} else if err != nil {
				return err
			}
			if err := to.Add("documents/"+d.ID+extensions[d.Mime], d.Base64); err != nil {
				return err
			}
			exported = append(exported, d.document)
		}
		if len(exported) > 0 {
			if err := to.AddJSON(fmt.Sprintf("documents/list-%d.json", number), exported); err != nil {
				return err
			}
		}
		if args.Cursor = page.Cursor; args.Cursor == "" {
			return s.exportProvider(ctx, tenant, to)
		}
	}
}

func (s *Service) exportProvider(ctx context.Context, tenant string, to api.Archive) error {
	p, err := readProvider(ctx, s.db.Session, tenant)
	if !p.exists() || err != nil {
		return err
	}
	return to.AddJSON("documents/index_config.json", configArgs{openAICompatible, p.Endpoint, p.Model, p.Secret})
}
