package ownership

import (
	"context"
	"errors"
	"io"
	"sync"

	"leadline/lib/base/pki"
	"leadline/lib/etcd/etcdadmin"
)

// Store is a connection to one member of etcd. Its reads need quorum, so they are never stale.
type Store interface {
	io.Closer
	// Get returns "" for a key that does not exist.
	Get(ctx context.Context, key string) (string, error)
	Put(ctx context.Context, key, value string) error
}

// Dialer returns a Store for the member at a URL.
type Dialer func(url string, files pki.Files) (Store, error)

// Dial is the Dialer outside tests.
func Dial(url string, files pki.Files) (Store, error) { return etcdadmin.Dial(url, files) }

// Etcd is how a master reaches its etcd.
type Etcd struct {
	URLs []string  `json:"urls"`
	TLS  pki.Files `json:"tls"`
}

// Open returns the first member to answer a read. It asks all at once, so that one which is cut off costs no time.
func (e Etcd) Open(ctx context.Context, dial Dialer) (Store, error) {
	ctx, answered := context.WithCancel(ctx)
	defer answered()
	var mu sync.Mutex
	var first Store
	failure := errors.New("no member of etcd answers")
	var asking sync.WaitGroup
	for _, url := range e.URLs {
		asking.Go(func() {
			store, err := dial(url, e.TLS)
			if err == nil {
				_, err = store.Get(ctx, MarkKey)
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil && first == nil {
				first = store
				answered()
				return
			}
			if failure = err; store != nil {
				_ = store.Close() // Nothing was written through it.
			}
		})
	}
	if asking.Wait(); first == nil {
		return nil, failure
	}
	return first, nil
}
