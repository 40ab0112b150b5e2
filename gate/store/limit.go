package store

import (
	"context"
	_ "embed"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Limit admits at most Count calls in any span of Window.
type Limit struct {
	// Subject says what is counted. Limits with one subject share their count.
	Subject string
	Count   int
	Window  time.Duration
}

var (
	//go:embed limit.lua
	limitSource string
	limitScript = redis.NewScript(clockSource + limitSource)
)

// clockSource starts every script that needs the time. Replicas' clocks may differ,
// so only Redis's is used.
const clockSource = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function digits(n) return string.format('%.0f', n) end
`

// Take counts one call against all of the limits, or against none. In that
// case it returns the index of the limit that is exhausted, and the time until
// it admits another call. Limits that are taken together must share a group.
// Unlike a rate under [Namespace.Count], a limit is never leased.
func (n *Namespace) Take(ctx context.Context, group string, limits ...Limit) (exhausted int, wait time.Duration, _ error) {
	keys := make([]string, len(limits))
	args := make([]any, 0, 2*len(limits))
	for i, limit := range limits {
		keys[i] = n.limitKey(group, limit.Subject)
		args = append(args, limit.Count, limit.Window.Milliseconds())
	}
	var reply []int64
	err := n.do(ctx, opLimit, func(ctx context.Context) (err error) {
		reply, err = n.runScript(ctx, limitScript, keys, args...).Int64Slice()
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return int(reply[0]), time.Duration(reply[1]) * time.Millisecond, nil
}

func (n *Namespace) limitKey(group, subject string) string {
	return n.prefix + "limit1:{" + digest(group) + "}:" + digest(subject)
}
