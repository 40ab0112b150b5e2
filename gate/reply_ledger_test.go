package gate

import "testing"

func TestUnreadBytesAreChargedToTheCallerThatDoesNotRead(t *testing.T) {
	l := newReplyLedger(1000, 100, nil)
	send := func(caller string) { l.atProxy = append(l.atProxy, l.charge(caller, 100)) }
	expect := func(held, reader, other int) {
		t.Helper()
		l.reconcile(len(l.atProxy), held)
		if l.byCaller["reader"] != reader || l.byCaller["other"] != other || l.total != reader+other {
			t.Fatalf("with %d held: %v of %d", held, l.byCaller, l.total)
		}
	}
	send("reader")
	expect(0, 0, 0)

	// The reader's reply is still on its way when the other's is sent, and so is the older.
	send("reader")
	send("other")
	expect(150, 50, 100)
	expect(100, 0, 100)
	expect(0, 0, 0)
}
