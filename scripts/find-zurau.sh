# shellcheck shell=bash
# Sets $zurau for the cluster scripts: the program beside them, in ../bin, or on the PATH.
here=$(cd "$(dirname "$0")" && pwd)
for zurau in "$here/zurau" "${here%/*}/bin/zurau" "$(command -v zurau)"; do
	[ -f "$zurau" ] && [ -x "$zurau" ] && return
done
echo "zurau is not built yet. Run 'make build' first." >&2
exit 1
