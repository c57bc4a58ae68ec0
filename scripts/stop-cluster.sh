#!/usr/bin/env bash
# Runs `zurau cluster stop`. Try --help.
. "$(dirname "$0")/find-zurau.sh"
exec "$zurau" cluster stop "$@"
