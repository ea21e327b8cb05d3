package main

import (
	"os"
	"path/filepath"
)

// component is one third-party project's programs, ready to be packed or run.
type component struct {
	name string
	// version has no leading "v".
	version string
	// bin is the folder of the programs.
	bin string
	// licenses is the file or folder of their licence texts, if there is one.
	licenses string
	// image is whether its program runs in a pod.
	image bool
}

func (c component) program(name string) string {
	return filepath.Join(c.bin, name)
}

func (c component) programs() ([]string, error) {
	entries, err := os.ReadDir(c.bin)
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = c.program(entry.Name())
	}
	return paths, err
}
