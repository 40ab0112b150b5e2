package sandbox

import (
	"syscall"
	"time"
)

// A Dialogue talks to a job's interactive steps, from outside the sandbox. It is called for one turn at a time.
type Dialogue func(Turn) Reply

// IdleInterval is the time that an idle [Turn] stands for.
const IdleInterval = 100 * time.Millisecond

// A Turn is news of an interactive step. Its first turn comes before it starts, and has only Step.
type Turn struct {
	Step   int    // its index in the job
	Output []byte // more of its standard output; untrusted
	Idle   bool   // its processes have done next to nothing for an IdleInterval
}

// A Reply says what to do after a turn. The zero value lets the step go on.
type Reply struct {
	Skip       bool           // after the first turn: do not start the step
	Input      []byte         // for its standard input; what does not fit in the pipe is lost
	CloseInput bool           // after Input
	Signal     syscall.Signal // for all of its processes
}
