package claim

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"mcpgate/host/database"
)

// The purposes of signed links.
const (
	forClaiming = "claim"
	forOwner    = "owner"
)

const linkLifetime = 7 * 24 * time.Hour

// claimURL stays the same for an hour, so that an agent who asks twice does not have two links to pass on.
func (s *service) claimURL(t tenant, now time.Time) string {
	return s.PublicURL + "/claim/" + s.sign(forClaiming, t, now.Truncate(time.Hour).Add(linkLifetime).Unix())
}

// ownerURL lasts for as long as the tenant has this owner.
func (s *service) ownerURL(t tenant) string {
	return s.PublicURL + "/claim/owner/" + s.sign(forOwner, t, 0)
}

// sign takes an expiry in Unix seconds, or zero for none.
func (s *service) sign(purpose string, t tenant, expiry int64) string {
	return s.Secrets.Sign(purpose, fmt.Sprintf("%s-%d-%d", t.ID, t.Serial, expiry))
}

// open returns the tenant of the signed link that a request came by.
func (s *service) open(ctx context.Context, from database.Session, purpose string, r *http.Request) (tenant, error) {
	var (
		id             string
		serial, expiry int64
	)
	text, genuine := s.Secrets.Verify(purpose, fromPath(r, "token"))
	if _, err := fmt.Sscan(strings.ReplaceAll(text, "-", " "), &id, &serial, &expiry); err != nil || !genuine {
		return tenant{}, errUnknownLink
	}
	if expiry != 0 && expiry <= time.Now().Unix() {
		return tenant{}, errExpiredLink
	}
	t, found, err := load(ctx, from, id)
	switch {
	case err != nil:
		return t, err
	case !found:
		return t, errTenantGone
	case t.Serial != serial:
		return t, errWithdrawnLink
	}
	return t, nil
}

// fromPath drops what a link takes along when it is copied out of a sentence, Markdown or JSON.
func fromPath(r *http.Request, name string) string {
	return strings.TrimRight(r.PathValue(name), ".,;)>*`\"' ")
}
