package node

import (
	"context"
	"fmt"

	"leadline/lib/release/registry"
)

// useRegistries tells containerd of mirrors and private registries.
func (n Node) useRegistries(ctx context.Context, set registry.Set) error {
	return set.Install(ctx, n.Hook, n.Paths)
}

// importLogins returns the line by which containerd's configuration takes in the registries' logins, and their
// files. With no login there is no line, so that containerd is not restarted to read nothing.
func (n Node) importLogins() (line string, files []string) {
	if files = registry.AuthFiles(n.Paths); len(files) > 0 {
		line = fmt.Sprintf("imports = [%q]\n", registry.AuthPattern(n.Paths))
	}
	return line, files
}
