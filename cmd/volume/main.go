// Command volume makes or deletes a local volume's folder, in place of the shell
// script that local-path-provisioner would otherwise run in a busybox image.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("volume", flag.ContinueOnError)
	path := flags.String("p", "", "the volume's `folder`")
	action := flags.String("a", "", "create or delete")
	mode := flags.String("m", "Filesystem", "the volume's `mode`")
	flags.Int64("s", 0, "the volume's size in `bytes`, which is not enforced")
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case !filepath.IsAbs(*path) || filepath.Dir(*path) == filepath.Clean(*path):
		return fmt.Errorf("%q is no volume's folder", *path)
	case *action == "delete":
		return os.RemoveAll(*path)
	case *action != "create" || *mode != "Filesystem":
		return fmt.Errorf("cannot %s a volume of mode %s", *action, *mode)
	}
	// Pods run as any user, so the folder above is what keeps the machine's own users out.
	const anyone, onlyRoot fs.FileMode = 0o777, 0o700
	return errors.Join(os.MkdirAll(*path, anyone), os.Chmod(*path, anyone), os.Chmod(filepath.Dir(*path), onlyRoot))
}
