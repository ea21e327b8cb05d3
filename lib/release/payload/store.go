package payload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
)

const (
	currentLink = "current"
	// partialPrefix marks a folder that is being filled or emptied, so that a
	// crash never leaves half a payload under its ID.
	partialPrefix = ".partial-"
)

// Store is a folder of unpacked payloads, one of which is current. One process
// at a time may change it; any number may read it.
type Store struct {
	Dir string
	// Charm ("leadline-worker") and Arch (runtime.GOARCH) are what Unpack accepts.
	Charm string
	Arch  string
}

// Unpack verifies the archive at the given path and puts it in the store, all
// or nothing. If it is there already, with no file damaged, only the manifest
// is read. An archive that cannot be used gives a blocked reason with one of
// this package's codes.
func (s Store) Unpack(ctx context.Context, archive string) (*Payload, error) {
	p, err := s.unpack(ctx, archive)
	if err != nil {
		return nil, fmt.Errorf("cannot unpack the payload: %w", explainFullDisk(err))
	}
	return p, nil
}

func (s Store) unpack(ctx context.Context, archive string) (*Payload, error) {
	file, err := os.Open(archive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Missing()
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, err := newReader(file)
	if err != nil {
		return nil, err
	}
	defer r.decoder.Close()

	switch m := r.manifest; {
	case m.Charm != s.Charm:
		return nil, refuse(CodeWrongCharm, "payload is for %s", m.Charm).WithDetail("it is for %s, not %s", m.Charm, s.Charm)
	case m.Arch != s.Arch:
		return nil, refuse(CodeWrongArch, "payload is for %s, not %s", m.Arch, s.Arch)
	}
	p := s.payload(sum(r.encoded), r.manifest)
	if manifest := filepath.Join(p.Dir, ManifestName); disk.Exists(p.Dir) {
		// A manifest that has to be written again no longer dates the files.
		undated := !disk.Holds(manifest, r.encoded, disk.Public)
		if disk.Write(manifest, r.encoded, disk.Public) == nil && len(p.Inspect(func(string) bool { return undated })) == 0 {
			return p, nil
		}
	}
	return p, errors.Join(s.install(ctx, r, p), s.sweep())
}

func (s Store) install(ctx context.Context, r *reader, p *Payload) error {
	partial := filepath.Join(s.Dir, partialPrefix+p.ID)
	if err := s.sweep(); err != nil {
		return err
	}
	if err := os.MkdirAll(partial, disk.Executable); err != nil {
		return err
	}
	root, err := os.OpenRoot(partial)
	if err != nil {
		return err
	}
	defer root.Close()
	buffer := make([]byte, bufferSize)
	extract := func(file File, from io.Reader) error { return extractFile(root, file, from, buffer) }
	if err := r.each(ctx, extract); err != nil {
		return err
	}
	if err := root.WriteFile(ManifestName, r.encoded, disk.Public); err != nil {
		return err
	}
	err = filepath.WalkDir(partial, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, flush(path))
	})
	if err != nil {
		return err
	}
	if disk.Exists(p.Dir) {
		// The damaged copy may be in use, so its name must never be absent.
		err = unix.Renameat2(unix.AT_FDCWD, partial, unix.AT_FDCWD, p.Dir, unix.RENAME_EXCHANGE)
	} else {
		err = os.Rename(partial, p.Dir)
	}
	return errors.Join(err, flush(s.Dir))
}

// Link returns the path of the link to the current payload.
func (s Store) Link() string { return filepath.Join(s.Dir, currentLink) }

// Activate makes p the current payload, in one step.
func (s Store) Activate(p *Payload) error {
	if _, err := s.Open(p.ID); err != nil {
		return err
	}
	return explainFullDisk(disk.Link(s.Link(), p.ID))
}

// Current returns the payload that was last activated, or nil if there is
// none. It reads the manifest and nothing else.
func (s Store) Current() (*Payload, error) {
	id, err := s.currentID()
	if id == "" {
		return nil, err
	}
	p, err := s.Open(id)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return p, err
	case isSum(id) && disk.Exists(filepath.Join(s.Dir, id)):
		return nil, stored.Malformed(filepath.Join(s.Dir, id, ManifestName), fs.ErrNotExist)
	}
	return nil, nil // The folder was deleted by hand; unpacking again mends that.
}

// Open returns the unpacked payload with the given ID. If the store has no
// such payload, the error is fs.ErrNotExist.
func (s Store) Open(id string) (*Payload, error) {
	if !isSum(id) {
		return nil, fmt.Errorf("cannot open payload %q: %w", id, fs.ErrNotExist)
	}
	path := filepath.Join(s.Dir, id, ManifestName)
	var manifest Manifest
	encoded, err := os.ReadFile(path)
	if err == nil {
		manifest, err = stored.Decode[Manifest](path, encoded)
	}
	if err == nil && sum(encoded) != id {
		err = stored.Malformed(path, errors.New("its sum is not the payload's id"))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open payload %s: %w", id, err)
	}
	return s.payload(id, manifest), nil
}

// Prune deletes every payload but the current one and those with the given IDs.
func (s Store) Prune(keep ...string) error {
	current, err := s.currentID()
	if err != nil {
		return err
	}
	names, err := s.names()
	if err != nil {
		return err
	}
	if err := s.sweep(); err != nil {
		return err
	}
	for _, id := range names {
		if !isSum(id) || id == current || slices.Contains(keep, id) {
			continue
		}
		if err := os.Rename(filepath.Join(s.Dir, id), filepath.Join(s.Dir, partialPrefix+id)); err != nil {
			return fmt.Errorf("cannot delete payload %s: %w", id, err)
		}
		if err := errors.Join(flush(s.Dir), s.sweep()); err != nil {
			return err
		}
	}
	return nil
}

func (s Store) payload(id string, manifest Manifest) *Payload {
	return &Payload{Dir: filepath.Join(s.Dir, id), ID: id, Manifest: manifest}
}

func (s Store) currentID() (string, error) {
	id, err := os.Readlink(s.Link())
	if notALink := errors.Is(err, unix.EINVAL); err != nil && !notALink && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot find the current payload: %w", err)
	}
	return id, nil
}

// sweep deletes partial folders, such as a killed hook leaves.
func (s Store) sweep() error {
	names, err := s.names()
	for _, name := range names {
		if strings.HasPrefix(name, partialPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.Dir, name)))
		}
	}
	return err
}

func (s Store) names() ([]string, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list payloads: %w", err)
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

// startWriteback lets the disk work on one file while the next is
// decompressed. It is only a hint: flush reports what went wrong.
func startWriteback(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

// flush makes a file, or a folder's list of names, outlive a loss of power.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
