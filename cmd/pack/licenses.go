package main

import (
	"bytes"
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/mod/module"
)

var licenseFile = regexp.MustCompile(`(?i)^(un)?(licen[cs]e|copying|copyright|notice|patents)([-._].*)?$`)

// licenseTexts returns the licences of Go and of every module linked into the
// given programs, each under a heading.
func licenseTexts(ctx context.Context, programs ...string) ([]byte, error) {
	var env strings.Builder
	if err := execute(ctx, &env, nil, "go", "env", "GOROOT", "GOMODCACHE"); err != nil {
		return nil, err
	}
	goRoot, moduleCache, _ := strings.Cut(strings.TrimSpace(env.String()), "\n")
	sources := map[string]string{"Go": goRoot}
	for _, program := range programs {
		info, err := buildinfo.ReadFile(program)
		if err != nil {
			return nil, err
		}
		for _, linked := range append(info.Deps, &info.Main) {
			linked = cmp.Or(linked.Replace, linked)
			if linked.Sum == "" {
				continue // Only code of this repository has no sum.
			}
			if sources[linked.Path+" "+linked.Version], err = moduleDir(moduleCache, linked); err != nil {
				return nil, err
			}
		}
	}
	var texts bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if err := addLicenses(&texts, name, sources[name]); err != nil {
			return nil, fmt.Errorf("cannot read the licence of %s: %w", name, err)
		}
	}
	return texts.Bytes(), nil
}

func moduleDir(cache string, linked *debug.Module) (string, error) {
	path, err := module.EscapePath(linked.Path)
	if err != nil {
		return "", err
	}
	version, err := module.EscapeVersion(linked.Version)
	return filepath.Join(cache, path+"@"+version), err
}

func addLicenses(texts *bytes.Buffer, name, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool {
		return entry.IsDir() || !licenseFile.MatchString(entry.Name()) || strings.HasSuffix(entry.Name(), ".go")
	})
	if len(entries) == 0 {
		addLicense(texts, name, []byte("This source comes with no licence file."))
	}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		addLicense(texts, name+": "+entry.Name(), text)
	}
	return nil
}

// debianLicenseTexts returns the terms of C libraries that the host provided.
func debianLicenseTexts(packages ...string) []byte {
	var texts bytes.Buffer
	for _, name := range packages {
		text, err := os.ReadFile(filepath.Join("/usr/share/doc", name, "copyright"))
		if err != nil {
			text = []byte("Linked statically. The machine that built this had no copy of its terms.")
		}
		addLicense(&texts, name, text)
	}
	return texts.Bytes()
}

func addLicense(texts *bytes.Buffer, heading string, text []byte) {
	fmt.Fprintf(texts, "======== %s ========\n\n%s\n\n", heading, bytes.TrimRight(text, "\n"))
}
