package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
)

// serveSocket answers hooks until ctx ends. It makes the socket anew if that is deleted or replaced.
func serveSocket(ctx context.Context, paths layout.Paths, server *http.Server) error {
	defer server.Close()
	path := paths.AgentSocket()
	for {
		listener, made, err := listenAt(ctx, path)
		if err != nil {
			return err
		}
		go func() { _ = server.Serve(listener) }() // It ends with the listener.
		for intact := true; intact && loop.Sleep(ctx, loop.Calm); {
			now, err := os.Lstat(path)
			intact = err == nil && os.SameFile(made, now)
		}
		if _ = listener.Close(); ctx.Err() != nil {
			return nil
		}
		repair.Log{Paths: paths}.Record(repair.File, path, "%s was gone, and was made again", path)
	}
}

func listenAt(ctx context.Context, path string) (net.Listener, os.FileInfo, error) {
	if err := disk.Remove(path); err != nil {
		return nil, nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, nil, err
	}
	made, err := os.Lstat(path)
	return listener, made, errors.Join(err, os.Chmod(path, disk.Private))
}
