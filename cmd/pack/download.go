package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// downloaded is a module's source in Go's cache.
type downloaded struct{ Version, Dir, Error string }

// download fetches a module at the version in the query, or else the one that the go.mod in dir requires.
func download(ctx context.Context, dir, query string) (downloaded, error) {
	var said bytes.Buffer
	failure := execute(ctx, &said, nil, "go", "-C", dir, "mod", "download", "-json", query)
	var module downloaded
	if err := json.Unmarshal(said.Bytes(), &module); err != nil || failure != nil {
		return downloaded{}, fmt.Errorf("cannot download %s: %s", query, cmp.Or(module.Error, fmt.Sprint(errors.Join(failure, err))))
	}
	return module, nil
}
