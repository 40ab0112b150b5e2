package extproc

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"mcpgate/mcpcore"
)

// gRPC's own pool has no size between 32 KiB and 1 MiB, so an answer of 100 KB
// would take, and clear, a megabyte each way.
func init() {
	tiers, _ := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20) // it fails only on a size past the address space
	experimental.SetDefaultBufferPool(pool{tiers})
}

// A pool keeps no buffer above its largest tier.
type pool struct{ mem.BufferPool }

func (p pool) Put(buffer *[]byte) {
	if cap(*buffer) <= 1<<20 {
		p.BufferPool.Put(buffer)
	}
}

// NewTransport returns a gRPC server that is set up for Envoy, and has no service yet.
func NewTransport() *grpc.Server {
	return grpc.NewServer(
		// Above whatever Envoy buffers, so that the gate refuses a large body and gRPC never does.
		grpc.MaxRecvMsgSize(mcpcore.MaxReplyBytes+mcpcore.MaxRequestBytes),
		// Envoy's clock runs while a body travels. With small windows, a busy
		// processor takes seconds to read a burst of large ones.
		grpc.StaticStreamWindowSize(2*mcpcore.MaxRequestBytes),
		grpc.StaticConnWindowSize(32*mcpcore.MaxRequestBytes),
		grpc.ReadBufferSize(256<<10),
		// A new goroutine would grow its stack several times for each request.
		grpc.NumStreamWorkers(128),
		grpc.WaitForHandlers(true),
	)
}
