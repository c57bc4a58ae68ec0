#!/usr/bin/env bash
# Runs `zurau cluster start`. Try --help.
. "$(dirname "$0")/find-zurau.sh"
exec "$zurau" cluster start "$@"
