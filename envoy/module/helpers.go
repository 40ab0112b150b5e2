package module

// helpers are goroutines for what a worker's thread must not do. They are kept
// for more work, because a new one would grow its stack several times for each request.
type helpers struct {
	work chan func()
	idle chan struct{} // has an element for each that waits for work
}

func newHelpers() helpers { return helpers{make(chan func()), make(chan struct{}, 128)} }

// do never waits. If no helper is free, it starts one.
func (h helpers) do(work func()) {
	select {
	case h.work <- work:
	default:
		go h.serve(work)
	}
}

func (h helpers) serve(work func()) {
	for {
		work()
		select {
		case h.idle <- struct{}{}:
		default:
			return
		}
		work = <-h.work
		<-h.idle
	}
}
