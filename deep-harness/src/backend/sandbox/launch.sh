# Runs a command on the far side of a prefix. The caller sets $folder, $command, $mark, $seconds, $has_input
# and $stop, which defines that function. It sends all of it as one compound command, so that the shell reads no further from its input.
# shellcheck shell=sh disable=SC2154 # The caller sets the variables named above.

# The supervisor is in a process group of its own. It marks the start and the end of the command's output, since
# a banner may come before that and a background job may keep the pipes open after it. Its input is a lifeline:
# when the caller closes that or dies, the command and the group are killed.
# shellcheck disable=SC2016 # It is a script for another shell to expand.
supervisor=$stop'
stop_command() {
    kill -s STOP $$
    read -r self _ </proc/self/stat
    for child in $(cat /proc/$$/task/*/children); do [ "$child" = "$self" ] || stop "$child"; done
    kill -s KILL 0
}
mark() { printf "\\001%s%03d" "$1" "$2"; }
if [ -z "$3" ]; then
    exec 3<&0 </dev/null
    { read -r _ <&3; stop_command; } >/dev/null 4>&- &
    exec 3<&-
fi
mark "$2" 0
(exec sh -c -- "$1" 2>&4 4>&-)
code=$?
[ -n "$3" ] || { kill -s KILL $!; wait; }
mark "$2" $code
mark "$2" $code >&4
'

[ -z "$folder" ] || CDPATH='' cd -- "$folder" || exit
set -- sh -c "$supervisor" sh "$command" "$mark" "$has_input"
# For a connection that is lost without being closed.
if timeout -s KILL 60 true </dev/null >/dev/null 2>&1; then set -- timeout -s KILL "$seconds" "$@"; fi

if command -v setsid >/dev/null; then
    # The shell's own "Killed" is not the command's output.
    exec 4>&2 2>/dev/null
    setsid "$@"
elif kill -s 0 -- -$$ 2>/dev/null; then
    exec "$@" 4>&2 2>/dev/null
else
    echo 'Commands could not be stopped there, because it has no setsid. Install util-linux or BusyBox.' >&2
fi
exit
