# Follows image.sh, for a virtual machine. Its address comes on the kernel's command line.
systemctl --quiet enable systemd-network-generator systemd-networkd systemd-resolved
systemctl --quiet mask serial-getty@ttyS0.service
ln -s ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
echo '/dev/vda / ext4 defaults,errors=remount-ro 0 1' >/etc/fstab
