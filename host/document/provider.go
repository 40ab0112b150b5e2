package document

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

const openAICompatible = "openai-compatible"

// A provider is where a tenant's embeddings come from, and how far they have come. The migration explains its fields.
type provider struct {
	Tenant       string `db:"tenant"`
	Endpoint     string `db:"endpoint"`
	Model        string `db:"model"`
	Secret       string `db:"secret"`
	Generation   int64  `db:"generation"`
	ConfiguredAt int64  `db:"configured_at"`
	Dimensions   int    `db:"dimensions"`
	position
	Ticket   int64  `db:"ticket"`
	Failures int    `db:"failures"`
	Failure  string `db:"failure"`
}

func (p provider) exists() bool { return p.Generation != 0 }

// A position is that of a passage among all of a tenant's.
type position struct {
	Seq    int64 `db:"next_seq"`
	Number int   `db:"next_number"`
}

func (p position) before(other position) bool {
	return p.Seq < other.Seq || p.Seq == other.Seq && p.Number < other.Number
}

func readProvider(ctx context.Context, from database.Session, tenant string) (p provider, err error) {
	_, err = from.Get(ctx, &p, `SELECT tenant, endpoint, model, secret, generation, configured_at, dimensions, next_seq, next_number, ticket, failures, failure
		FROM embedding_providers WHERE tenant = $1`, tenant)
	return p, err
}

type configArgs struct {
	Provider string `json:"provider" schema:"enum: [none, openai-compatible]"`
	Endpoint string `json:"endpoint,omitzero"`
	Model    string `json:"model,omitzero"`
	Secret   string `json:"secret,omitzero" jsonschema:"Its name"`
}

type configResult struct {
	Provider   string `json:"provider"`
	Rebuilding bool   `json:"rebuilding"`
}

func (s *Service) configure(ctx context.Context, caller *api.Caller, args configArgs) (result configResult, err error) {
	if args.Provider == openAICompatible {
		if args.Endpoint, err = s.checkProvider(ctx, caller.Tenant, args); err != nil {
			return result, err
		}
	}
	now := time.Now()
	err = s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		old, err := readProvider(ctx, tx, caller.Tenant)
		if err != nil {
			return err
		}
		if args.Provider != openAICompatible || args.Endpoint != old.Endpoint || args.Model != old.Model {
			if _, err := tx.Exec(ctx, `DELETE FROM embedding_providers WHERE tenant = $1`, caller.Tenant); err != nil || args.Provider != openAICompatible {
				return err
			}
		}
		// With the same endpoint and model, the vectors stay. A job that waits after a failure starts now, and one under way goes on.
		if _, err := tx.Exec(ctx, `INSERT INTO embedding_providers (tenant, endpoint, model, secret, generation, ticket, configured_at) VALUES ($1, $2, $3, $4, $5, $5, $6)
			ON CONFLICT (tenant) DO UPDATE SET secret = $4`, caller.Tenant, []byte(args.Endpoint), []byte(args.Model), args.Secret, randomID(), now.UnixMilli()); err != nil {
			return err
		}
		if result.Rebuilding, err = hasPending(ctx, tx, caller.Tenant); !result.Rebuilding {
			return err
		}
		if err := countRequest(ctx, tx, caller); err != nil {
			return err
		}
		return s.addJob(ctx, tx, caller.Tenant, now, `(due_at IS NULL OR failures > 0)`)
	})
	if err != nil {
		return result, err
	}
	s.silentAt.Invalidate(caller.Tenant)
	if args.Provider != openAICompatible {
		// Those of another provider are overwritten. Any that stay are never read, and go with their documents.
		_ = s.db.Drain(ctx, caller.Tenant, `DELETE FROM passage_vectors WHERE (document, number) IN (
			SELECT document, number FROM documents JOIN passage_vectors ON document = id
			WHERE tenant = $1 AND NOT EXISTS (SELECT 1 FROM embedding_providers WHERE tenant = $1) LIMIT 1000)`, caller.Tenant)
	}
	return configResult{args.Provider, result.Rebuilding}, nil
}

// countRequest is for a call that sends one to the provider at once. Like an http tool, it could flood any server.
func countRequest(ctx context.Context, tx database.Session, caller *api.Caller) error {
	counter, now := database.HTTPCallsThisMinute(caller.Tenant), time.Now()
	used, err := counter.Add(ctx, tx, now, 1)
	if err == nil && used > caller.Plan.Limits[plan.HTTPCallsPerMinute] {
		return caller.Plan.Exceeded(fault.QuotaExceeded, plan.HTTPCallsPerMinute, used-1, "wait for the next minute").With("resets_at", counter.ResetsAt(now).UTC())
	}
	return err
}

// checkProvider returns the URL to send texts to. Its address is checked again as it is dialled.
func (s *Service) checkProvider(ctx context.Context, tenant string, args configArgs) (endpoint string, _ error) {
	const maxEndpointBytes, maxModelBytes = 2000, 200
	u, err := url.Parse(strings.TrimSpace(args.Endpoint))
	switch {
	case err != nil || u.Hostname() == "" || u.User != nil || len(args.Endpoint) > maxEndpointBytes:
		return "", fault.ArgsInvalid.Errorf("endpoint must be a URL such as https://api.openai.com/v1, with no password in it").With("field", "endpoint")
	case args.Model == "" || len(args.Model) > maxModelBytes:
		return "", fault.ArgsInvalid.Errorf("model must be the provider's name for one, such as text-embedding-3-small").With("field", "model")
	case u.Scheme != "https":
		return "", fault.HostNotAllowed.Errorf("endpoint must start with https://").With("field", "endpoint")
	case s.guard.CheckHost(ctx, u.Hostname()) != nil:
		return "", fault.HostNotAllowed.Errorf("endpoint leads to a private or loopback address, or to this host itself; use a public host, or ask the operator to allow it").With("field", "endpoint")
	}
	names, err := s.secrets.Names(ctx, tenant)
	if err == nil && args.Secret != "" && !slices.Contains(names, args.Secret) {
		// It is not quoted, since it may be the API key itself.
		return "", fault.SecretMissing.Errorf("secret must be the name of one of your secrets; store the API key with host.secret.set, and pass its name").With("field", "secret")
	}
	// Providers often give only their base URL.
	if strings.Trim(u.Path, "/") == "" {
		u.Path = "/v1/embeddings"
	} else if !strings.Contains(path.Base(u.Path), "embed") {
		u = u.JoinPath("embeddings")
	}
	return u.String(), err
}
