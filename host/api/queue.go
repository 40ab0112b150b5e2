package api

import (
	"context"

	"golang.org/x/sync/semaphore"

	"mcpgate/host/fault"
)

// MaxDocumentBytes is the size of the largest document. The gateway makes room for it.
const MaxDocumentBytes = 2 << 20

const (
	smallArgumentBytes = 16 << 10
	largeBytesAtOnce   = 1 << 20
)

// decoding belongs to the process, as the memory does.
var decoding = semaphore.NewWeighted(largeBytesAtOnce)

// AwaitRoom queues large arguments, since wide JSON takes many times its size when decoded. Small ones never wait.
func AwaitRoom(ctx context.Context, argumentBytes int) (release func(), _ error) {
	if argumentBytes <= smallArgumentBytes {
		return func() {}, nil
	}
	room := int64(min(argumentBytes, largeBytesAtOnce))
	if decoding.Acquire(ctx, room) != nil {
		return nil, fault.CallTimeout.Errorf("the call waited too long behind others with large arguments; pass less, or try again")
	}
	return func() { decoding.Release(room) }, nil
}
