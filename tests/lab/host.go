package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// need is a program, and the Debian package that has it.
type need struct{ program, pkg string }

func lacking(needs ...need) (err error) {
	for _, n := range needs {
		if _, missing := exec.LookPath(n.program); missing != nil {
			err = errors.Join(err, fmt.Errorf("%s is not on PATH: apt-get install %s", n.program, n.pkg))
		}
	}
	return err
}

// CheckHost returns every reason why the lab cannot run here.
func (l *Lab) CheckHost() error {
	problems := []error{lacking(
		need{"debootstrap", "debootstrap"},
		need{"ip", "iproute2"},
		need{"nft", "nftables"},
		need{"nsenter", "util-linux"},
		need{"ssh", "openssh-client"},
		need{"systemd-nspawn", "systemd-container"},
	)}
	for _, tool := range []string{"bin/juju", "bin/jujuc", "bin/jujud", "bin/kubectl", "mongo/bin/mongod"} {
		if _, err := os.Stat(l.Built("tools", tool)); err != nil {
			problems = append(problems, fmt.Errorf("%s is missing: run make tools", l.Built("tools", tool)))
		}
	}
	// Loading a module would change the shared kernel, so that is left to its owner.
	if _, err := os.Stat("/proc/sys/net/bridge"); err != nil {
		problems = append(problems, errors.New("the kernel cannot filter bridged traffic: modprobe br_netfilter"))
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("cannot run the lab:\n%w", err)
	}
	return nil
}
