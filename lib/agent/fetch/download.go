package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
)

const partialSuffix = ".partial"

var errSilent = errors.New("the server has stopped sending")

// Download puts an archive at path, where it appears only once its sum is right.
// It goes on from what an earlier call left, and tells progress how much it has.
func (c Client) Download(ctx context.Context, archive catalog.Archive, path string, progress func(bytes int64)) error {
	return c.explain("the payload", c.download(ctx, archive, path, progress))
}

func (c Client) download(ctx context.Context, archive catalog.Archive, path string, progress func(int64)) error {
	file, err := os.OpenFile(path+partialSuffix, os.O_RDWR|os.O_CREATE|os.O_APPEND, disk.Private)
	if err != nil {
		return err
	}
	defer file.Close()
	have, err := file.Seek(0, io.SeekEnd)
	if err == nil && have < archive.Size {
		err = c.receive(ctx, archive, file, have, progress)
	}
	if err != nil {
		return err
	}
	sum, _, err := v1.SHA256(io.NewSectionReader(file, 0, archive.Size+1))
	if err != nil {
		return err
	}
	if sum.Hex != archive.SHA256 {
		damaged := reason.Blocked(payload.CodeBadSum, "the payload from %s does not match the catalog's sum", c.Source.Host()).
			WithFix("publish it again").WithDetail("its SHA-256 is %s, not %s", sum.Hex, archive.SHA256)
		return errors.Join(damaged, os.Remove(file.Name()))
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// receive appends the rest of an archive to a file that has its first bytes.
func (c Client) receive(ctx context.Context, archive catalog.Archive, file *os.File, have int64, progress func(int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s, err := c.open(ctx)
	if err != nil {
		return err
	}
	reference, header := "blobs/sha256:"+archive.SHA256, http.Header{}
	if c.Source.IsURL() {
		reference = archive.Filename()
	}
	if have > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", have, archive.Size-1))
	}
	// The transport's limits end with the headers, and a refusal or a new token has a body too.
	silence := time.AfterFunc(lookupTimeout, func() { cancel(errSilent) })
	defer silence.Stop()
	reply, err := s.get(ctx, reference, header)
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return nil // The server's file is shorter, which the sum will show.
	}
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusPartialContent {
		have = 0
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	silence.Reset(answerTimeout)
	_, err = io.Copy(io.MultiWriter(file, counter(func(n int) {
		have += int64(n)
		silence.Reset(answerTimeout)
		progress(have)
	})), io.LimitReader(reply.Body, archive.Size-have))
	return err
}

// counter is a writer that is told only how much was written.
type counter func(n int)

func (c counter) Write(p []byte) (int, error) {
	c(len(p))
	return len(p), nil
}
