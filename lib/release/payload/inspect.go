package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"time"

	"leadline/lib/base/disk"
)

// Inspect returns the files that only unpacking again can mend, and gives the others back their modes.
// Sums take seconds, so it reads only a file that is newer than the manifest, which is
// written last, or that the caller suspects. suspect takes a full path, and may be nil.
func (p *Payload) Inspect(suspect func(path string) bool) (damaged []File) {
	var unpacked time.Time
	if manifest, err := os.Stat(filepath.Join(p.Dir, ManifestName)); err == nil {
		unpacked = manifest.ModTime()
		if manifest.Mode() != disk.Public {
			_ = os.Chmod(filepath.Join(p.Dir, ManifestName), disk.Public) // Root reads it all the same.
		}
	}
	for _, file := range p.Files {
		path := filepath.Join(p.Dir, file.Path)
		if !file.soundAt(path, unpacked, suspect != nil && suspect(path)) {
			damaged = append(damaged, file)
		}
	}
	return damaged
}

// soundAt dates a file that it has read, so that the next look comes to the same verdict.
func (f File) soundAt(path string, unpacked time.Time, suspect bool) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != f.Size {
		return false
	}
	if newer := info.ModTime().After(unpacked); newer || suspect {
		sound := sumOfFile(path) == f.SHA256
		// A date that cannot be set only costs another read.
		switch {
		case sound && newer:
			_ = os.Chtimes(path, time.Time{}, unpacked)
		case !sound && !newer:
			_ = os.Chtimes(path, time.Time{}, unpacked.Add(time.Second))
		}
		if !sound {
			return false
		}
	}
	return info.Mode() == f.Mode || os.Chmod(path, f.Mode) == nil
}

func sumOfFile(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return ""
	}
	return hex.EncodeToString(digest.Sum(nil))
}
