package node

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// NameServers returns a digest of the name servers that kubelet gives a new pod, or "" if it has none.
// It reads kubelet's file and not the machine's, so that CoreDNS is never rolled before kubelet knows of a change.
func (n Node) NameServers() string {
	conf, _ := os.ReadFile(n.resolvConf()) // It is missing until kubelet first starts.
	var servers []byte
	for line := range strings.Lines(string(conf)) {
		if strings.HasPrefix(line, "nameserver ") {
			servers = append(servers, line...)
		}
	}
	if len(servers) == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(servers))
}
