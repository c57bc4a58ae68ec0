#!/usr/bin/env bash
# Runs `zurau cluster status`. Try --help.
. "$(dirname "$0")/find-zurau.sh"
exec "$zurau" cluster status "$@"
