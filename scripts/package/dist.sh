#!/usr/bin/env bash
# Builds an archive for each OS/ARCH, and for Linux a .deb too, in ./dist.
# Usage, from the checkout's root, after make build: dist.sh OS/ARCH...
set -euo pipefail
umask 022

version=$(bin/zurau version | cut -d' ' -f2)
links=$(bin/zurau links)
package=scripts/package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0

# link_tools DIR gives DIR/zurau its classic names.
link_tools() {
	for link in $links; do ln -s zurau "$1/$link"; done
}

# publish DIR undoes a strict umask of the checkout.
publish() {
	chmod -R u=rwX,go=rX "$1"
}

build_archive() {
	local os=$1 arch=$2 name=zurau-$version-$1-$2
	local tree=$work/$name
	mkdir -p "$tree/bin" "$tree/scripts"
	GOOS=$os GOARCH=$arch go build -trimpath -o "$tree/bin/zurau" \
		-ldflags "-s -w -X github.com/zurau-mq/zurau/tools/cli.version=$version" ./tools/zurau
	link_tools "$tree/bin"
	cp scripts/*-cluster.sh scripts/cluster-status.sh scripts/find-zurau.sh "$tree/scripts/"
	cp -R "$package/config" docs ./*.md "$tree/"
	publish "$tree"
	COPYFILE_DISABLE=1 tar -C "$work" "${as_root[@]}" -czf "dist/$name.tar.gz" "$name"
}

# build_deb ARCH repacks the Linux archive's tree.
build_deb() {
	local arch=$1 tree=$work/zurau-$version-linux-$1 root=$work/deb-$1
	local completions=$root/usr/share/bash-completion/completions number
	# To dpkg, 1.0.0~rc1 comes before 1.0.0.
	number=$(echo "${version#v}" | tr - '~')
	mkdir -p "$root"/{DEBIAN,etc/default,etc/zurau,usr/bin,usr/lib/systemd/system,usr/share/zurau,usr/share/doc/zurau} "$completions"
	cp "$tree/bin/zurau" "$root/usr/bin/"
	link_tools "$root/usr/bin"
	cp -R "$tree/scripts" "$root/usr/share/zurau/"
	cp -R "$tree/docs" "$tree"/*.md "$root/usr/share/doc/zurau/"
	bin/zurau completion bash >"$completions/zurau"
	link_tools "$completions" # bash loads a completion by the name that is typed
	for file in server zookeeper; do
		sed -e '/[Rr]elative to/d' -e 's|=data/|=/var/lib/zurau/|' "$package/config/$file.properties" >"$root/etc/zurau/$file.properties"
	done
	cp "$package/debian/default" "$root/etc/default/zurau"
	cp "$package"/debian/*.service "$root/usr/lib/systemd/system/"
	cp "$package"/debian/{conffiles,postinst,prerm,postrm} "$root/DEBIAN/"
	sed -e "s/@VERSION@/$number/" -e "s/@ARCH@/$arch/" "$package/debian/control" >"$root/DEBIAN/control"
	publish "$root"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/zurau_${number}_$arch.deb" >/dev/null
}

if tar --version | grep GNU >/dev/null; then as_root=(--owner=0 --group=0); else as_root=(--uid 0 --gid 0); fi
mkdir -p dist
for target in "$@"; do
	build_archive "${target%/*}" "${target#*/}"
	if [ "${target%/*}" != linux ]; then
		continue
	elif command -v dpkg-deb >/dev/null; then
		build_deb "${target#*/}"
	else
		echo "No .deb for $target: dpkg-deb is not installed." >&2
	fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum zurau*; else shasum -a 256 zurau*; fi | tee SHA256SUMS
