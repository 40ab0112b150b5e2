package claim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"mcpgate/host/database"
	"mcpgate/host/plan"
	"mcpgate/host/web"
)

// An overview is the data of owner.html. It has amounts only, and nothing that the tenant has stored.
type overview struct {
	tenant
	OwnerShown string
	Quotas     []quota
	SupportURL string
}

type quota struct{ Name, Used, Limit string }

// inWords turns a quota's name, such as state_bytes_max, into words.
var inWords = strings.NewReplacer("_max", "", "_bytes", " size", "_per_tenant", "", "table_tables", "tables", "msg", "message", "docs", "documents", "_", " ")

func (s *service) showTenant(w http.ResponseWriter, r *http.Request) error {
	t, err := s.open(r.Context(), s.DB.Session, forOwner, r)
	if err != nil {
		return err
	}
	own := s.Plans.Of(t.Plan)
	t.Plan = own.Name
	uses, err := s.Parts.Usage(r.Context(), t.ID)
	if err != nil {
		return err
	}
	page := overview{tenant: t, OwnerShown: forPeople(t.Owner), SupportURL: s.SupportURL}
	for _, use := range uses {
		page.Quotas = append(page.Quotas, quota{inWords.Replace(string(use.Quota)), amount(use.Quota, use.Used), amount(use.Quota, own.Limits[use.Quota])})
	}
	slices.SortFunc(page.Quotas, func(a, b quota) int { return cmp.Compare(a.Name, b.Name) })
	ownerPage.Render(w, http.StatusOK, page)
	return nil
}

func amount(of plan.Quota, n int64) string {
	if strings.Contains(string(of), "bytes") {
		return humanize.IBytes(uint64(n))
	}
	return humanize.Comma(n)
}

func (s *service) giveUp(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	t, err := s.open(ctx, s.DB.Session, forOwner, r)
	if err != nil {
		return err
	}
	err = s.DB.Write(ctx, t.ID, func(tx database.Session) error {
		if _, err := s.open(ctx, tx, forOwner, r); err != nil { // it may have another owner by now
			return err
		}
		if err := reset(ctx, tx, t.ID); err != nil {
			return err
		}
		return s.tell(ctx, tx, t.ID, false, "The person who had claimed this tenant has given it up. host.whoami has a new claim_url.")
	})
	if err == nil {
		web.Notice(w, http.StatusOK, "You no longer own "+t.ID, "Your address has been deleted. The agent and its tools go on working.")
	}
	return err
}
