package etcdbackup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"time"
)

// listingStore answers a listing with fixed names, and records what is deleted.
type listingStore struct {
	names   []string
	mutex   sync.Mutex
	deleted []string
}

func (s *listingStore) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if request.Method == http.MethodDelete {
		s.deleted = append(s.deleted, path.Base(request.URL.Path))
		reply.WriteHeader(http.StatusNoContent)
		return
	}
	listing := ""
	for _, name := range s.names {
		listing += "<Contents><Key>ours/" + name + "</Key></Contents>"
	}
	_, _ = fmt.Fprintf(reply, "<ListBucketResult>%s</ListBucketResult>", listing)
}

func TestABucketLosesOnlyOldScheduledSnapshots(t *testing.T) {
	now := time.Date(2030, 1, 4, 0, 0, 0, 0, time.UTC)
	old := nameOf(Scheduled, now.Add(-time.Hour))
	store := &listingStore{names: []string{
		nameOf(Manual, now.AddDate(-1, 0, 0)), old, nameOf(Scheduled, now), nameOf(Scheduled, now.AddDate(1, 0, 0)), "scheduled-mine.db",
	}}
	server := httptest.NewServer(store)

	bucket, err := Remote{At: Location{Host: server.Listener.Addr().String(), Plain: true, Bucket: "backups", Prefix: "ours", Region: "here"}, AccessKey: "key", SecretKey: "secret"}.Open()
	if err == nil {
		err = bucket.Prune(t.Context(), Retention{Newest: 1}, now)
	}
	server.Close() // It waits for the handlers.
	if err != nil || !slices.Equal(store.deleted, []string{old}) {
		t.Errorf("deleted %v (%v), want only %s", store.deleted, err, old)
	}
}
