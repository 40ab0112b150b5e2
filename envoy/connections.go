package envoy

// spareConnections is how many Envoy may accept beyond its limit. It looks at their
// number only now and then, and would otherwise have to close those that came meanwhile.
const spareConnections = 2000

// connectionLimits say what Envoy does as its connections near [Config.MaxConnections].
type connectionLimits struct {
	// Hard is the number beyond which a new connection is closed.
	Hard uint
	// These are fractions of Hard. Timeouts shrink between the first two, so that idle
	// and slow connections make room. From the last, new ones wait to be accepted.
	ShrinkFrom, ShrinkTo, Pause float64
}

func newConnectionLimits(most uint) connectionLimits {
	hard := most + min(most, spareConnections)
	pause := float64(most) / float64(max(hard, 1))
	return connectionLimits{Hard: hard, ShrinkFrom: pause * 0.5, ShrinkTo: pause * 0.9, Pause: pause}
}

// ConnectionsFor returns the highest [Config.MaxConnections] that a limit on open
// files allows. A third of the files are left for connections to upstreams.
func ConnectionsFor(openFiles uint64) uint64 {
	hard := openFiles / 3 * 2
	return hard - min(hard/2, spareConnections)
}
