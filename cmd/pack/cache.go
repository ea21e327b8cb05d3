package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
)

// cached returns the folder with the given key in the user's cache, and calls
// fill first unless an earlier call finished. The folder is filled in place,
// since a conda prefix cannot be moved, and is marked complete last of all.
func cached(key string, fill func(dir string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("cannot find the cache folder: %w", err)
	}
	dir := filepath.Join(root, "leadline", "programs", key)
	complete := filepath.Join(dir, ".complete")
	if disk.Exists(complete) {
		return dir, nil
	}
	held, err := lock(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer held.Close()
	if disk.Exists(complete) {
		return dir, nil
	}

	log.Printf("preparing %s, once", key)
	started := time.Now()
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, disk.Executable); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	if err := unix.Syncfs(int(held.Fd())); err != nil {
		return "", fmt.Errorf("cannot write %s: %w", dir, err)
	}
	log.Printf("prepared %s in %s", key, time.Since(started).Round(time.Second))
	return dir, disk.Write(complete, nil, disk.Public)
}

// lock waits for any other build that holds the file. Closing the result releases it.
func lock(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), disk.Executable); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, disk.Public)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return file, nil
}
