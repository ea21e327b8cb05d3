package lab

import (
	"context"
	"errors"
)

// virtualFaults change a kernel or a clock, and so are refused on a machine that shares the host's.
func virtualFaults() []Fault {
	faults := []Fault{
		scripted(Fault{Name: "module-missing", Summary: "br_netfilter is unloaded, and its file is gone"}, `
			file=$(modinfo --filename br_netfilter)
			mv "$file" /root/br_netfilter.ko
			depmod
			[ ! -d /sys/module/br_netfilter ] || rmmod br_netfilter
			echo "$file"`, `
			mv /root/br_netfilter.ko "$MEMO"
			depmod`),
		scripted(Fault{Name: "swap-on", Summary: "a swap file of 1 GiB is in use, also after a reboot"}, `
			(umask 077 && fallocate --length 1G /swap.img)
			mkswap --quiet /swap.img
			echo '/swap.img none swap sw 0 0' >>/etc/fstab
			swapon --all`, `
			swapoff /swap.img
			sed -i /^.swap.img/d /etc/fstab
			rm /swap.img`),
		scripted(Fault{Name: "clock", Summary: "the clock jumps 10 minutes ahead"},
			`date --set='10 minutes'`, `date --set='10 minutes ago'`),
		{Name: "reboot", Summary: "the machine shuts down and boots again", defaults: []ID{1}, most: 1, cause: reboot},
		{Name: "power-cut", Summary: "the machine loses what it had not written to its disk, and boots again", defaults: []ID{1}, most: 1, cause: cutPower},
	}
	for i := range faults {
		f := &faults[i]
		// Only the clock is put right by a boot.
		f.virtual, f.volatile = true, f.Name == "clock" || f.undo == nil
	}
	return faults
}

func reboot(ctx context.Context, at site) (string, error) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before, err := at.script(ctx, bootID+"; systemd-run --quiet --on-active=1 systemctl reboot", "")
	if err != nil {
		return "", err
	}
	at.state.forget(at.victim)
	return "", retry(ctx, at.victim.patience(), func(ctx context.Context) error {
		now, err := at.script(ctx, bootID, "")
		if err == nil && now == before {
			return errors.New("the machine has not shut down")
		}
		return err
	})
}

func cutPower(ctx context.Context, at site) (string, error) {
	if err := at.state.powerOff(ctx, at.victim); err != nil {
		return "", err
	}
	return "", at.lab.powerOn(ctx, at.state, at.victim)
}
