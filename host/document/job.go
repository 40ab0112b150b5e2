package document

import (
	"context"
	"errors"
	"time"

	"github.com/riverqueue/river"

	"mcpgate/host/database"
	"mcpgate/host/document/index"
	"mcpgate/host/fault"
	"mcpgate/host/jobs"
	"mcpgate/mcpcore"
)

const (
	// batchPassages is what most providers take in one request.
	batchPassages = 32
	// A job starts requests for embedTime, and then lets other tenants' jobs go first.
	embedTime    = 20 * time.Second
	batchTimeout = time.Minute
	// embedLease is how long a job may take before it counts as lost.
	embedLease = embedTime + batchTimeout + 10*time.Second

	firstRetry, lastRetry = 10 * time.Second, 15 * time.Minute
)

// errSuperseded stops a job whose ticket is no longer the provider's, or whose tenant is disabled.
var errSuperseded = errors.New("the job is no longer wanted")

type embedArgs struct {
	Tenant string `json:"tenant"`
	// On PostgreSQL, River rounds a number as large as this.
	Ticket int64 `json:"ticket,string"`
}

func (embedArgs) Kind() string { return "embed documents" }

// InsertOpts leaves retries to the provider's row, where they never run out.
func (embedArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: jobs.Embedding, MaxAttempts: 1}
}

// addJob adds one for a tenant that has a provider, if a condition on that row holds. In it, $2 is now.
func (s *Service) addJob(ctx context.Context, tx database.Session, tenant string, now time.Time, condition string) error {
	args := embedArgs{Tenant: tenant}
	found, err := tx.Get(ctx, &args.Ticket, `UPDATE embedding_providers SET due_at = CAST($2 AS BIGINT) + CAST($3 AS BIGINT) WHERE tenant = $1 AND `+condition+` RETURNING ticket`,
		tenant, now.UnixMilli(), embedLease.Milliseconds())
	if !found {
		return err
	}
	return s.jobs.Add(ctx, tx, args)
}

// resumeEmbedding adds the jobs that follow a failure or a crash.
func (s *Service) resumeEmbedding(ctx context.Context, now time.Time) error {
	var due []string
	err := s.db.Select(ctx, &due, `SELECT tenant FROM embedding_providers JOIN tenants ON id = tenant WHERE due_at <= $1 AND NOT disabled LIMIT 100`, now.UnixMilli())
	for _, tenant := range due {
		err = errors.Join(err, s.db.Write(ctx, tenant, func(tx database.Session) error { return s.addJob(ctx, tx, tenant, now, `due_at <= $2`) }))
	}
	return err
}

func hasPending(ctx context.Context, tx database.Session, tenant string) (bool, error) {
	var one int
	return tx.Get(ctx, &one, `SELECT 1 FROM documents WHERE tenant = $1 AND passages > 0 AND seq >= (SELECT next_seq FROM embedding_providers WHERE tenant = $1) LIMIT 1`, tenant)
}

// An embedJob is the one that embeds a tenant's passages.
type embedJob struct {
	*Service
	provider provider
	// batch is halved while the provider refuses so many.
	batch int
}

func (s *Service) embedPending(ctx context.Context, job *river.Job[embedArgs]) error {
	j := &embedJob{s, provider{Tenant: job.Args.Tenant, Ticket: job.Args.Ticket}, batchPassages}
	err := j.write(ctx, func(tx database.Session) error {
		j.provider.Ticket = randomID()
		_, err := tx.Exec(ctx, `UPDATE embedding_providers SET ticket = $2, due_at = $3 WHERE tenant = $1`, j.provider.Tenant, j.provider.Ticket, time.Now().Add(embedLease).UnixMilli())
		return err
	})
	if err == nil {
		err = j.finish(context.WithoutCancel(ctx), j.runAlone(ctx))
	}
	if errors.Is(err, errSuperseded) {
		return nil
	}
	return err
}

// runAlone first stops the tenant's earlier job, which could hold a worker while it waits for the provider.
func (j *embedJob) runAlone(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if earlier, found := j.stopJob.Swap(j.provider.Tenant, &stop); found {
		(*earlier.(*context.CancelFunc))()
	}
	defer j.stopJob.CompareAndDelete(j.provider.Tenant, &stop)
	if err := j.run(ctx); ctx.Err() == nil { // to be stopped is not the provider's failure
		return err
	}
	return nil
}

// write makes a change if the job is still wanted, with the provider as it is now.
func (j *embedJob) write(ctx context.Context, change func(tx database.Session) error) error {
	return j.db.Write(ctx, j.provider.Tenant, func(tx database.Session) error {
		var disabled bool
		if _, err := tx.Get(ctx, &disabled, `SELECT disabled FROM tenants WHERE id = $1`, j.provider.Tenant); err != nil {
			return err
		}
		current, err := readProvider(ctx, tx, j.provider.Tenant)
		if err != nil {
			return err
		}
		if disabled || current.Ticket != j.provider.Ticket {
			return errSuperseded
		}
		j.provider = current
		return change(tx)
	})
}

// finish arranges for the next job, if one is needed.
func (j *embedJob) finish(ctx context.Context, failure error) error {
	return j.write(ctx, func(tx database.Session) error {
		tenant, now := j.provider.Tenant, time.Now()
		pending, err := hasPending(ctx, tx, tenant)
		switch {
		case err != nil:
		case !pending:
			_, err = tx.Exec(ctx, `UPDATE embedding_providers SET due_at = NULL, failures = 0, failure = '' WHERE tenant = $1`, tenant)
		case failure == nil:
			err = j.addJob(ctx, tx, tenant, now, `TRUE`)
		default:
			_, err = tx.Exec(ctx, `UPDATE embedding_providers SET due_at = $2, failures = failures + 1, failure = $3 WHERE tenant = $1`,
				tenant, now.Add(min(firstRetry<<min(j.provider.Failures, 10), lastRetry)).UnixMilli(), fault.From(failure).Detail)
		}
		return err
	})
}

// A pendingPassage is one that has no vector yet.
type pendingPassage struct {
	*index.Source
	number int
}

// next is the position after it.
func (p pendingPassage) next() position {
	if p.number == len(p.Spans)-1 {
		return position{Seq: p.Seq + 1}
	}
	return position{p.Seq, p.number + 1}
}

func (j *embedJob) run(ctx context.Context) error {
	deadline := time.Now().Add(embedTime)
	for from, more := j.provider.position, true; more; {
		var sources []index.Source
		var err error
		if sources, more, err = j.readSources(ctx, j.provider.Tenant, from.Seq); len(sources) == 0 {
			return err
		}
		var pending []pendingPassage
		for i, source := range sources {
			for number := range source.Spans {
				if !(position{source.Seq, number}).before(from) {
					pending = append(pending, pendingPassage{&sources[i], number})
				}
			}
		}
		for len(pending) > 0 && time.Now().Before(deadline) {
			batch := pending[:min(len(pending), j.batch)]
			switch err := j.embedBatch(ctx, batch); {
			case fault.Is(err, fault.UpstreamClientError) && len(batch) > 1:
				j.batch = len(batch) / 2
			case fault.Is(err, fault.UpstreamClientError):
				return fault.UpstreamClientError.Errorf("for passage %d of %s, %s", batch[0].number, mcpcore.Quote(batch[0].Name), fault.From(err).Detail)
			case errors.Is(err, errChanged):
				return nil
			case err != nil:
				return err
			default:
				pending = pending[len(batch):]
			}
		}
		if !time.Now().Before(deadline) {
			return nil
		}
		from = position{Seq: sources[len(sources)-1].Seq + 1}
	}
	return nil
}

// errChanged ends a job early, so that no more of a replaced or deleted document is sent.
var errChanged = errors.New("a document has changed")

func (j *embedJob) embedBatch(ctx context.Context, batch []pendingPassage) error {
	texts := make([]string, len(batch))
	for i, p := range batch {
		texts[i] = p.Passage(p.number)
	}
	waiting, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	vectors, err := j.embed(waiting, j.provider, texts)
	if err != nil {
		return err
	}
	var stored int64
	err = j.write(ctx, func(tx database.Session) error {
		for i, p := range batch {
			added, err := tx.Exec(ctx, `INSERT INTO passage_vectors (document, number, generation, vector)
				SELECT id, CAST($3 AS BIGINT), CAST($4 AS BIGINT), $5 FROM documents WHERE id = $1 AND stamp = $2
				ON CONFLICT (document, number) DO UPDATE SET generation = excluded.generation, vector = excluded.vector`,
				p.ID, p.Stamp, p.number, j.provider.Generation, []byte(vectors[i]))
			if stored += added; err != nil {
				return err
			}
		}
		j.provider.Dimensions = len(vectors[0])
		next := batch[len(batch)-1].next()
		_, err := tx.Exec(ctx, `UPDATE embedding_providers SET dimensions = $2, next_seq = $3, next_number = $4, failures = 0, failure = '' WHERE tenant = $1`,
			j.provider.Tenant, j.provider.Dimensions, next.Seq, next.Number)
		return err
	})
	if err == nil && stored < int64(len(batch)) {
		return errChanged
	}
	return err
}
