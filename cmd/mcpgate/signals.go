package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// signals returns a context that ends at the first SIGINT or SIGTERM, and one
// that ends at the second. A terminal's hang-up also ends the first.
func signals() (serving, draining context.Context) {
	draining, abort := context.WithCancel(context.Background())
	serving, drain := context.WithCancel(draining)
	received := make(chan os.Signal, 2)
	signal.Notify(received, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-received
		drain()
		<-received
		abort()
	}()
	onHangUp(drain)
	return serving, draining
}

// onHangUp handles SIGHUP. In a terminal it means that the terminal has closed,
// and it often comes twice, from the shell and from the kernel. To a service it
// comes from logrotate or `systemctl reload`, which expect the service to go on.
func onHangUp(drain func()) {
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return
	}
	react := drain
	if !hasTerminal() {
		react = func() { slog.Info("SIGHUP ignored; changed files are reloaded without a signal") }
	}
	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGHUP)
	go func() {
		for range received {
			react()
		}
	}()
}

func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	terminal.Close()
	return true
}
