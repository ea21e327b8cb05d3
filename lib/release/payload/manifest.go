// Package payload reads and writes the archive that holds a charm's programs
// and images, and keeps unpacked copies of it on a machine.
//
// A payload is a tar file compressed with zstd. Its first entry is the
// manifest, and every other entry is a regular file that the manifest lists.
package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/disk"
)

const (
	// Resource is the name of the charms' Juju resource.
	Resource = "payload"
	// Filename is what the charms call the resource's file.
	Filename = "payload.tar.zst"
	// ManifestName is the first entry of an archive.
	ManifestName = "manifest.json"

	// MaxSize is the most that a payload may hold once unpacked, in bytes.
	MaxSize = 4 << 30
	// MaxManifestSize is the longest manifest, in bytes. It bounds the number of files.
	MaxManifestSize = 1 << 20

	maxPath = 255
)

// Folders of a payload.
const (
	BinDir      = "bin"
	CNIDir      = "cni"
	ImagesDir   = "images"
	LicensesDir = "licenses"
	// DefinitionsDir has a folder of CRDs for each add-on that needs some.
	DefinitionsDir = "definitions"
	// IptablesDir has a bin folder of scripts, which run an iptables that needs nothing of the machine.
	IptablesDir = "iptables"
)

// Manifest says what a payload is for and what it holds.
type Manifest struct {
	// Charm is the charm's full name, such as "leadline-worker".
	Charm string `json:"charm"`
	// Arch is spelt as in runtime.GOARCH.
	Arch string `json:"arch"`
	// Versions maps "kubernetes", "etcd", "containerd", "runc", "cni",
	// "coredns" and "pebble", where present, to a version with no leading "v".
	Versions map[string]string `json:"versions"`
	Images   []Image           `json:"images,omitempty"`
	Files    []File            `json:"files"`
}

// Registry begins the name of each image. It resolves nowhere, so they can only have been imported.
const Registry = "leadline.local"

// ImageUser is whom the images run as. It is a number, since kubelet cannot verify runAsNonRoot from a name.
const ImageUser = 65532

// Image is a container image that `ctr images import` reads.
type Image struct {
	// Name is that of its one program.
	Name string `json:"name"`
	// Ref is what a pod calls the image once it is imported.
	Ref string `json:"ref"`
	// Path is relative to the payload's folder.
	Path string `json:"path"`
}

// File is one regular file of a payload.
type File struct {
	// Path is relative to the payload's folder.
	Path   string      `json:"path"`
	Size   int64       `json:"size"`
	Mode   fs.FileMode `json:"mode"`
	SHA256 string      `json:"sha256"`
}

// Image returns the image with the given name.
func (m Manifest) Image(name string) (Image, bool) {
	i := slices.IndexFunc(m.Images, func(image Image) bool { return image.Name == name })
	if i < 0 {
		return Image{}, false
	}
	return m.Images[i], true
}

// Sum returns the SHA-256 of the file at a path, or "" if there is none.
func (m Manifest) Sum(path string) string {
	i := slices.IndexFunc(m.Files, func(file File) bool { return file.Path == path })
	if i < 0 {
		return ""
	}
	return m.Files[i].SHA256
}

// Validate checks that the manifest is complete and names nothing outside its folder.
func (m Manifest) Validate() error {
	if m.Charm == "" || m.Arch == "" || len(m.Files) == 0 {
		return errors.New("charm, arch and files are required")
	}
	listed := make(map[string]bool, len(m.Files))
	for _, file := range m.Files {
		if err := file.validate(); err != nil {
			return fmt.Errorf("file %q %w", file.Path, err)
		}
		if listed[file.Path] {
			return fmt.Errorf("file %q is listed twice", file.Path)
		}
		listed[file.Path] = true
	}
	for _, file := range m.Files {
		for dir := path.Dir(file.Path); dir != "."; dir = path.Dir(dir) {
			if listed[dir] {
				return fmt.Errorf("file %q is also a folder", dir)
			}
		}
	}
	for _, image := range m.Images {
		if image.Ref == "" || !listed[image.Path] {
			return fmt.Errorf("image %q needs a ref and a listed file", image.Name)
		}
	}
	return nil
}

func (f File) validate() error {
	switch {
	case !fs.ValidPath(f.Path) || f.Path == "." || strings.HasPrefix(f.Path, ManifestName):
		return errors.New("is not a path inside the payload")
	case len(f.Path) > maxPath || strings.ContainsRune(f.Path, 0):
		return errors.New("has a name that a disk would refuse")
	case f.Size < 0:
		return errors.New("has a negative size")
	case f.Mode != disk.Public && f.Mode != disk.Executable:
		return fmt.Errorf("has mode %o, not 644 or 755", uint32(f.Mode))
	case !isSum(f.SHA256):
		return errors.New("has no SHA-256 sum")
	}
	return nil
}

// fits reports whether the files come to at most limit bytes.
func (m Manifest) fits(limit int64) bool {
	for _, file := range m.Files {
		if file.Size > limit {
			return false
		}
		limit -= file.Size
	}
	return true
}

// Payload is an archive that has been unpacked and verified.
type Payload struct {
	// Dir is the folder named ID, never a link to it.
	Dir string
	// ID is the SHA-256 of the manifest, and so stands for all of the content.
	ID string
	Manifest
}

// Bin returns the path of one of the payload's programs.
func (p *Payload) Bin(name string) string {
	return filepath.Join(p.Dir, BinDir, name)
}

func sum(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:])
}

func isSum(text string) bool {
	digest, err := hex.DecodeString(text)
	return err == nil && len(digest) == sha256.Size && hex.EncodeToString(digest) == text
}
