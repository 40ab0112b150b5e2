package runner_test

import (
	"os"
	"syscall"
	"testing"

	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

func TestDialogue(t *testing.T) {
	t.Parallel()
	r := start(t, os.Geteuid(), sandbox.Limits{})
	// It is busy for a while, in which no turn may call it idle, and then waits.
	step := sh(`read line; echo oops >&2; i=0; while [ $i -lt 150000 ]; do i=$((i+1)); done; echo "got $line"; cat; echo closed; exec sleep 20`)
	step.Interactive = true
	var said string
	started := false
	report, err := r.Run(t.Context(), runner.Job{Steps: []sandbox.Step{step, step}, Dialogue: func(turn sandbox.Turn) sandbox.Reply {
		said += string(turn.Output)
		switch {
		case turn.Step == 0:
			return sandbox.Reply{Skip: true}
		case !started:
			started = true
			return sandbox.Reply{Input: []byte("hello\n")}
		case turn.Idle && said == "got hello\n":
			return sandbox.Reply{CloseInput: true}
		case turn.Idle:
			return sandbox.Reply{Input: []byte("too late"), Signal: syscall.SIGTERM}
		}
		return sandbox.Reply{}
	}})
	must(t, err)
	if got := report.Steps; said != "got hello\nclosed\n" || got[0].Output != "" || got[1].Output != "oops\n" || got[1].ExitCode != 128+15 {
		t.Errorf("it said %q, and ended with %+v", said, got)
	}
}
