package main

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"path"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/display"
)

// archive writes a .tar.gz into which nothing gets unredacted. It keeps its first error for close.
type archive struct {
	gzip   *gzip.Writer
	tar    *tar.Writer
	folder string
	time   time.Time
	err    error
}

func newArchive(w io.Writer, folder string, now time.Time) *archive {
	compressed := gzip.NewWriter(w)
	return &archive{gzip: compressed, tar: tar.NewWriter(compressed), folder: folder, time: now.Truncate(time.Second)}
}

func (a *archive) addText(name, text string) { a.write(name, []byte(display.Redact(text))) }

func (a *archive) addJSON(name string, value any) {
	document, err := json.MarshalIndent(value, "", "  ")
	if a.err == nil {
		a.err = err
	}
	a.write(name, append(display.RedactJSON(document), '\n'))
}

func (a *archive) write(name string, content []byte) {
	if a.err == nil {
		a.err = a.tar.WriteHeader(&tar.Header{Name: path.Join(a.folder, name), Size: int64(len(content)), Mode: int64(disk.Public), ModTime: a.time})
	}
	if a.err == nil {
		_, a.err = a.tar.Write(content)
	}
}

func (a *archive) close() error {
	if a.err != nil {
		return a.err
	}
	return errors.Join(a.tar.Close(), a.gzip.Close())
}
