package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"leadline/lib/base/disk"
)

// inputs is everything that an output depends on.
type inputs struct {
	words []string
	// paths are files and folders. Their content counts and their times do
	// not, because `go build` touches a program that it leaves unchanged.
	paths []string
}

func (in inputs) fingerprint() (string, error) {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q\n", in.words)
	for _, top := range in.paths {
		err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			size, err := io.Copy(digest, file)
			fmt.Fprintf(digest, "%q %d\n", path[len(top):], size)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

// refresh replaces the file at path, in one step, with what write writes. It
// does nothing if this very packer made the file from the same inputs.
func refresh(path string, in inputs, write func(*os.File) error) error {
	if path == "" {
		return errors.New("-out must name the file to write")
	}
	packer, err := os.Executable()
	if err != nil {
		return err
	}
	dir, name := filepath.Split(path)
	record, err := lock(filepath.Join(dir, "."+name+".inputs"))
	if err != nil {
		return err
	}
	defer record.Close()
	fingerprint, err := inputs{in.words, append([]string{packer}, in.paths...)}.fingerprint()
	if err != nil {
		return err
	}
	if last, err := io.ReadAll(record); err == nil && string(last) == fingerprint+identity(path) {
		return nil
	}

	log.Printf("packing %s", path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(disk.Public))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // It only tidies up after another error.
	if err := write(file.File); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return os.WriteFile(record.Name(), []byte(fingerprint+identity(path)), disk.Public)
}

// identity changes when a file is replaced, edited or deleted.
func identity(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf(" %d %d", info.Size(), info.ModTime().UnixNano())
}
