package redistest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"mcpgate/internal/testkit"
)

// StartReplica returns once master has a replica that acknowledges its writes.
func StartReplica(t testing.TB, master *Server) *Server {
	t.Helper()
	replica := StartServer(t, "--replicaof", "127.0.0.1", master.port)
	replica.awaitSync(master)
	return replica
}

// StartSentinel watches master under a name, and returns once it knows of a
// replica to promote. Its quorum is itself.
func StartSentinel(t testing.TB, name string, master *Server) *Server {
	t.Helper()
	config := fmt.Sprintf(`sentinel monitor %s 127.0.0.1 %s 1
sentinel down-after-milliseconds %[1]s 2000
sentinel failover-timeout %[1]s 5000
`, name, master.port)
	file := testkit.WriteFile(t, t.TempDir(), "sentinel.conf", config)
	sentinel := StartServer(t, file, "--sentinel")
	sentinel.await("master-link-status ok", "SENTINEL", "REPLICAS", name)
	return sentinel
}

// StartCluster returns masters that share the slots evenly, once all agree.
func StartCluster(t testing.TB, size int) []*Server {
	t.Helper()
	const slots = 16384
	nodes := make([]*Server, size)
	for i := range nodes {
		nodes[i] = startNode(t, nodes[:i])
		nodes[i].Do("CLUSTER", "ADDSLOTSRANGE", i*slots/size, (i+1)*slots/size-1)
	}
	for _, node := range nodes {
		node.await(fmt.Sprint("cluster_slots_ok:", slots), "CLUSTER", "INFO")
		node.await("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

// StartClusterReplica is [StartReplica] for one of a cluster's masters.
func StartClusterReplica(t testing.TB, cluster []*Server, master *Server) *Server {
	t.Helper()
	replica, id := startNode(t, cluster), master.Do("CLUSTER", "MYID")
	replica.await(id, "CLUSTER", "SLOTS")
	replica.Do("CLUSTER", "REPLICATE", id)
	replica.awaitSync(master)
	return replica
}

func startNode(t testing.TB, peers []*Server) *Server {
	t.Helper()
	bus := FreePort(t)
	node := StartServer(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-require-full-coverage", "no")
	for _, peer := range peers {
		peer.Do("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
	}
	return node
}

func (s *Server) awaitSync(master *Server) {
	s.t.Helper()
	master.await("port="+s.port+",state=online", "INFO", "replication")
	s.await("master_link_status:up", "INFO", "replication")
}

// Do runs a command on a server that has no password, and returns its reply as text.
func (s *Server) Do(command ...any) string {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: testkit.Timeout})
	defer client.Close()
	reply, err := client.Do(s.t.Context(), command...).Result()
	if err != nil {
		s.t.Fatalf("%v: %v", command, err)
	}
	return fmt.Sprint(reply)
}

// await repeats a command until its reply contains want.
func (s *Server) await(want string, command ...any) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("the reply to %v contains %q", command, want), func() bool {
		return strings.Contains(s.Do(command...), want)
	})
}
