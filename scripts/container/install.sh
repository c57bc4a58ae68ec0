#!/bin/sh
# Lays out the image's own files. Usage: install.sh ZURAU ROOT
set -eu
root=${2%/}
bin=$root/opt/zurau/bin

install -D -m 755 "$1" "$bin/zurau"
install -m 755 "$(dirname "$0")/cub" "$bin/cub"
# Bitnami's tools end in .sh, and Confluent's do not.
for name in $("$1" links); do
  ln -s zurau "$bin/$name"
  ln -s zurau "$bin/${name%.sh}"
done
mkdir -p "$root/opt/bitnami/kafka"
ln -s /opt/zurau/bin "$root/opt/bitnami/kafka/bin"

# A compose file's own command often ends by calling one of these.
for script in /etc/confluent/docker/run /opt/bitnami/scripts/kafka/run.sh; do
  mkdir -p "$root${script%/*}"
  printf '#!/bin/sh\nexec zurau entrypoint broker\n' >"$root$script"
  chmod 755 "$root$script"
done

# A new volume takes its owner from here, and so has the one that it had with the other image.
install -d -o 65532 -g 65532 "$root/data"
install -d -o 1000 -g 1000 -m 775 "$root/var/lib/kafka/data"
install -d -o 1001 -g 0 -m 775 "$root/bitnami/kafka" "$root/bitnami/kafka/data"
