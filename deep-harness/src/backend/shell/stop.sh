# Kills the process $1, its descendants, and the process groups that they lead. Each is stopped first, so that it
# starts nothing more. Only Linux lists children; elsewhere this kills the one group.
# shellcheck shell=sh

stop() {
    kill -s STOP "$1"
    # shellcheck disable=SC2013 # The file holds numbers with spaces between them.
    for child in $(cat /proc/"$1"/task/*/children); do stop "$child"; done
    kill -s KILL -- "-$1" "$1"
}
