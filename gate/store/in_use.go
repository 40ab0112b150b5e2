package store

import (
	"context"
	"time"
)

// MarkInUse tells every replica that a credential was accepted, for the given
// time. It is only a hint, so a failure is not reported.
func (n *Namespace) MarkInUse(ctx context.Context, credential string, lifetime time.Duration) {
	_ = n.do(ctx, opInUse, func(ctx context.Context) error {
		return n.client.Set(ctx, n.inUseKey(credential), formatPlain, lifetime).Err()
	})
}

// InUse reports whether some replica has marked a credential as in use.
func (n *Namespace) InUse(ctx context.Context, credential string) bool {
	err := n.do(ctx, opInUse, func(ctx context.Context) error {
		return n.client.Get(ctx, n.inUseKey(credential)).Err()
	})
	return err == nil
}

func (n *Namespace) inUseKey(credential string) string {
	return n.prefix + "in-use:" + digest(credential)
}
