// Command pause holds a pod's namespaces open. Where the pod shares its
// process namespace, pause is process 1 and reaps the orphans.
package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// Separate channels, so that a burst of exits cannot crowd out the request to stop.
	stop, exited := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	signal.Notify(exited, syscall.SIGCHLD)
	for {
		reap()
		select {
		case <-stop:
			return
		case <-exited:
		}
	}
}

// reap collects every child that has exited, since one signal may stand for many.
func reap() {
	for {
		if pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
