# Runs in a Debian tree, and gathers in /out what the images of Kubernetes' tests have besides their own programs.
gather() {
	folder=$1
	shift
	for program; do
		path=$(command -v "$program")
		install -D "$path" "$folder/bin/$program"
		for library in $(ldd "$path" | grep -o '/[^ ]*'); do install -D "$library" "$folder$library"; done
	done
}

# The tests want busybox's shell, down to its messages. Debian patches that to drop a variable with a hyphen in its name.
cd /usr/src
sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >/etc/apt/sources.list.d/source.list
apt-get update
apt-get source --download-only busybox
tar --extract --strip-components=1 --file busybox_*.orig.tar.bz2
make defconfig </dev/null
make --jobs="$(nproc)" </dev/null
install busybox /usr/bin

base=/out/base
gather $base busybox bash curl dig getent ip nc socat ss
for applet in $(busybox --list); do
	[ -e "$base/bin/$applet" ] || ln -s busybox "$base/bin/$applet"
done
mkdir -p $base/etc $base/home $base/root $base/uploads $base/usr $base/var/run
ln -s ../bin $base/usr/bin
install -d -m 1777 $base/tmp
# The test of image volumes looks for these words.
echo 'NAME="a stand-in for Alpine Linux"' >$base/etc/os-release
cat >$base/etc/passwd <<'END'
root:x:0:0::/root:/bin/sh
user-defined-in-image:x:1000:1000::/home:/bin/sh
nobody:x:65534:65534::/:/bin/false
END
cat >$base/etc/group <<'END'
root:x:0:
user-defined-in-image:x:1000:
group-defined-in-image:x:50000:user-defined-in-image
nogroup:x:65534:
END

web=/out/nginx
gather $web nginx
install -D /usr/share/nginx/html/index.html $web/usr/share/nginx/html/index.html
mkdir -p $web/etc/nginx $web/var/lib/nginx $web/var/log/nginx
cat >$web/etc/nginx/nginx.conf <<'END'
daemon off;
error_log stderr;
pid /tmp/nginx.pid;
events {}
http { server { listen 80; root /usr/share/nginx/html; access_log /dev/stdout; } }
END
