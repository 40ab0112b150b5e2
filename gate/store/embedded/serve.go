package embedded

import (
	"bufio"
	"context"
	"net"

	"github.com/alicebob/miniredis/v2/proto"
)

// maxBatch is more than a client pipelines, so its writes never wait for its own reads.
const maxBatch = 4096

// serve answers one connection until it closes or ctx ends. Commands that arrive
// together run as one batch, which shares one write to the disk.
func (d *database) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	commands := make(chan command, maxBatch)
	go readCommands(conn, commands)
	for first := range commands {
		batch := []command{first}
		for range len(commands) {
			batch = append(batch, <-commands)
		}
		if _, err := conn.Write(d.run(batch)); err != nil {
			conn.Close() // The reader stops, which ends this loop.
		}
	}
}

func readCommands(conn net.Conn, commands chan<- command) {
	defer close(commands)
	reader := bufio.NewReader(conn)
	for {
		raw, err := proto.Read(reader)
		if err != nil {
			return
		}
		words, err := proto.ReadStrings(raw)
		if err != nil || len(words) == 0 {
			return
		}
		commands <- words
	}
}
