package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/fault"
)

const minKeyLength = 32

// A Key recognizes the operator's. The zero Key recognizes none.
type Key struct{ digest []byte }

// NewKey refuses a key that could be guessed, or could not be sent. An empty one switches admin.* off.
func NewKey(key string) (Key, error) {
	if key == "" {
		return Key{}, nil
	}
	if len(key) < minKeyLength || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Key{}, errors.New("MCPHOST_ADMIN_KEY needs at least 32 characters, in ASCII and without spaces; make one with `openssl rand -hex 32`")
	}
	digest := sha256.Sum256([]byte(key))
	return Key{digest[:]}, nil
}

// Matches compares digests, so its time tells nothing of the key, not even its length.
func (k Key) Matches(sent string) bool {
	digest := sha256.Sum256([]byte(sent))
	return subtle.ConstantTimeCompare(k.digest, digest[:]) == 1
}

// Admit keeps everyone else from the operator's tools, and the operator from those that need or make a tenant.
func (k Key) Admit(caller *api.Caller, tool *api.Tool) error {
	switch forOperator := tool.Scope == api.Admin; {
	case forOperator && k.digest == nil:
		return fault.Forbidden.Errorf("admin tools are off on this host; its operator switches them on with MCPHOST_ADMIN_KEY")
	case forOperator && !caller.Admin:
		return fault.Forbidden.Errorf("%s is for the host's operator, who sends the admin key in the header Authorization: Bearer KEY", tool.Name)
	case !forOperator && caller.Admin && (!tool.Keyless || tool.Write):
		return fault.Forbidden.Errorf("the admin key is no tenant's; call %s with a tenant's key, or with none", tool.Name)
	}
	return nil
}
