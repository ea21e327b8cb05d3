package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// CheckHost returns every reason why the lab cannot run here.
func (l *Lab) CheckHost() error {
	var problems []error
	for _, need := range []struct{ program, pkg string }{
		{"debootstrap", "debootstrap"},
		{"ip", "iproute2"},
		{"nft", "nftables"},
		{"nsenter", "util-linux"},
		{"ssh", "openssh-client"},
		{"systemd-nspawn", "systemd-container"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			problems = append(problems, fmt.Errorf("%s is not on PATH: apt-get install %s", need.program, need.pkg))
		}
	}
	for _, tool := range []string{"bin/juju", "bin/jujuc", "bin/jujud", "bin/kubectl", "mongo/bin/mongod"} {
		if _, err := os.Stat(l.Built("tools", tool)); err != nil {
			problems = append(problems, fmt.Errorf("%s is missing: run make tools", l.Built("tools", tool)))
		}
	}
	// Loading a module would change the shared kernel, so that is left to its owner.
	if _, err := os.Stat("/proc/sys/net/bridge"); err != nil {
		problems = append(problems, errors.New("the kernel cannot filter bridged traffic: modprobe br_netfilter"))
	}
	if len(problems) > 0 {
		return fmt.Errorf("cannot run the lab:\n%w", errors.Join(problems...))
	}
	return nil
}
