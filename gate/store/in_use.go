package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// markInUse renews a mark that names an actor, and otherwise writes one.
var markInUse = redis.NewScript(`
local mark = redis.call('GET', KEYS[1])
if ARGV[3] == '1' or not mark or #mark <= 2 then mark = ARGV[1] end
redis.call('SET', KEYS[1], mark, 'PX', ARGV[2])
return mark`)

// MarkInUse tells every replica that a credential was accepted as an actor's. It
// returns the actor that the credential was first marked with, unless told to replace that.
func (n *Namespace) MarkInUse(ctx context.Context, credential, actor string, replace bool) (first string, _ error) {
	lifetime := n.limits.lifetime + time.Hour // past the records of any write before the next mark
	key, err := n.inUseKey(ctx, credential)
	if err != nil {
		return "", err
	}
	err = n.do(ctx, opInUse, func(ctx context.Context) error {
		mark, err := n.runScript(ctx, markInUse, []string{key}, seal([]byte(actor), credential), lifetime.Milliseconds(), replace).Text()
		value, _ := unseal(mark, credential)
		first = string(value)
		return err
	})
	return first, err
}

// InUse reports whether some replica has marked a credential as in use.
func (n *Namespace) InUse(ctx context.Context, credential string) bool {
	key, err := n.inUseKey(ctx, credential)
	return err == nil && n.do(ctx, opInUse, func(ctx context.Context) error { return n.client.Get(ctx, key).Err() }) == nil
}

// inUseKey lies beside the records, since a mark says whose they are.
func (n *Namespace) inUseKey(ctx context.Context, credential string) (string, error) {
	prefix, err := n.recordsPrefix(ctx)
	return prefix + "in-use:" + digest(credential), err
}
