# The file operations of a sandbox, in POSIX sh. The caller sets $root, which is empty for `/`, and calls one
# `op_` function. Its arguments are only ever expanded inside double quotes, and real paths start with a slash,
# so nothing is taken for syntax or for an option. Lines that start with `#` are not sent.
# shellcheck shell=sh disable=SC2154 # The caller sets the variables named above.

export LC_ALL=C

# script.rs reads these codes.
NOT_FOUND=70 IS_FOLDER=71 NOT_FOLDER=72 SPECIAL=73 DENIED=74 OUTSIDE=75 LOOP=76 CHANGED=77 READ_ONLY=78
SHELL_PATH=79 TOO_FAR=80 PAST_END=81

# Sets $real to where the virtual path $1 leads. Its end need not exist.
locate() {
    real=$root rest=$1 hops=0
    while [ -n "$rest" ]; do
        name=${rest%%/*}
        case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac
        case $name in '' | .) continue ;; ..) real=${real%/*}; continue ;; esac
        if [ -e "$real" ]; then
            [ -d "$real" ] || exit $NOT_FOLDER
            [ -x "$real" ] || exit $DENIED
        fi
        if [ -L "$real/$name" ]; then
            [ $((hops += 1)) -le 40 ] || exit $LOOP
            # The dot keeps any line break at the end of the target.
            target=$(readlink "$real/$name" && echo .) || exit
            case $target in /*) real= ;; esac
            rest=${target%??}/$rest
        else
            real=$real/$name
        fi
    done
    case $real/ in "$root"/*) ;; *) exit $OUTSIDE ;; esac
}

# As locate, but it refuses the shell's own name for a file.
find_path() {
    case $1/ in "$root"/*) [ -e "$root$root/" ] || exit $SHELL_PATH ;; esac
    locate "$1"
    real=${real:-/}
}

regular() {
    [ -e "$1" ] || exit $NOT_FOUND
    [ ! -d "$1" ] || exit $IS_FOLDER
    [ -f "$1" ] || exit $SPECIAL
}

readable() {
    regular "$1"
    [ -r "$1" ] || exit $DENIED
}

# A rename asks only the folder, and would get round a file's own permissions.
replaceable() {
    [ -e "$1" ] || return 0
    regular "$1"
    case $(ls -ld "$1") in ??w* | ?????w* | ????????w*) ;; *) exit $READ_ONLY ;; esac
}

size_of() {
    stat -c %s "$1" 2>/dev/null || stat -f %z "$1"
}

kind_of() {
    if [ -f "$1" ]; then kind=f; elif [ -d "$1" ]; then kind=d; else kind=o; fi
}

op_resolve() {
    locate "$1"
    printf %s "${real#"$root"}"
}

op_exists() {
    locate "$1"
    [ -e "${real:-/}" ] || exit $NOT_FOUND
}

# The size and real path of a file to read.
op_open() {
    find_path "$1"
    readable "$real"
    size=$(size_of "$real") && printf '%s %s' "$size" "$real"
}

# At most $4 bytes of the real file $1, after $2 lines that lie within its first $3 bytes.
op_part() {
    skip=0
    if [ "$2" -gt 0 ]; then
        skip=$(($(head -c "$3" "$1" | head -n "$2" | wc -c)))
        [ $skip -lt "$3" ] || exit $TOO_FAR
        [ $skip -lt "$(size_of "$1")" ] || exit $PAST_END
    fi
    tail -c +$((skip + 1)) "$1" | head -c "$4" | base64
}

# `f` or `d` and a checksum, for a file or a folder. Only a file of up to $2 bytes is read for it.
op_version() {
    find_path "$1"
    [ -e "$real" ] || exit $NOT_FOUND
    if [ -d "$real" ]; then printf d; else printf f; fi
    checksum "$real" "$2"
}

checksum() {
    if [ -f "$1" ] && [ -r "$1" ] && [ "$(size_of "$1")" -le "$2" ]; then
        cksum <"$1"
    else
        # The lines of files alone, since a folder's time changes with each draft in it.
        # shellcheck disable=SC2010 # No name is taken from the listing.
        { ls -lnAR --full-time "$1" || ls -lnART "$1"; } 2>/dev/null | grep -v -e '^d' -e '^total ' | cksum
    fi
}

# Makes the folders around a file to write, and gives its real path.
op_prepare() {
    find_path "$1"
    replaceable "$real"
    mkdir -p "${real%/*}/" && [ -w "${real%/*}/" ] || exit $DENIED
    printf %s "$real"
}

# Renames the draft $1 to $2. Unless $3 is empty, $2 must still have that checksum for the size limit $4, or be
# missing if it is `absent`. The lock is for other processes that do so.
op_commit() {
    draft=$1
    trap 'rm -f "$draft"' EXIT
    if command -v flock >/dev/null; then exec 9<"${2%/*}/" && flock 9; fi
    replaceable "$2"
    if [ -e "$2" ]; then
        old=$(stat -c '%u:%g %a' "$2" 2>/dev/null || stat -f '%u:%g %Lp' "$2") || exit
        chown "${old% *}" "$1" 2>/dev/null
        chmod "${old#* }" "$1"
    else
        chmod '=rw' "$1"
    fi
    case $3 in
        '') ;;
        absent) [ ! -e "$2" ] || exit $CHANGED ;;
        *) [ -e "$2" ] && [ "$(checksum "$2" "$4")" = "$3" ] || exit $CHANGED ;;
    esac
    mv -f "$1" "$2"
}

op_discard() {
    rm -f "$1"
}

# Removes the entry $2 of the folder $1. A link is not followed.
op_delete() {
    (find_path "${1%/}/$2"); [ $? -ne $SHELL_PATH ] || exit $SHELL_PATH
    locate "$1"
    [ ! -f "$real" ] || exit $NOT_FOLDER
    [ -e "$real/$2" ] || [ -L "$real/$2" ] || exit $NOT_FOUND
    rm -rf "$real/${2:?}"
}

# Records that end with NUL. Each entry has its kind, in capitals for a link, and its name; a path that is not a
# folder has one with no name. `/` and an exit code end each path.
list() {
    find_path "$1"
    [ -e "$real" ] || exit $NOT_FOUND
    if [ ! -d "$real" ]; then kind_of "$real"; printf '%s\0' $kind; exit; fi
    [ -r "$real" ] && cd "$real" || exit $DENIED
    for entry in ./* ./.[!.]* ./..?*; do
        if [ -L "$entry" ]; then
            kind=O
            if (locate "$1/$entry"); then
                kind_of "$entry"
                case $kind in f) kind=F ;; d) kind=D ;; *) kind=O ;; esac
            fi
        else
            [ -e "$entry" ] || continue
            kind_of "$entry"
        fi
        printf '%s%s\0' $kind "${entry#./}"
    done
}

# These two write at most $1 bytes.
op_list() {
    limit=$1; shift
    for path; do (list "$path"); printf '/%s\0' $? || exit; done | head -c "$limit"
}

# Each file in base64, then `.`, or `!` if it could not be read.
op_contents() {
    limit=$1; shift
    for path; do
        if [ -f "$root$path" ] && base64 <"$root$path"; then printf .; else printf !; fi || exit
    done | head -c "$limit"
}

# The files that hold the text $1, a line each, and those that `grep` cannot judge: UTF-16, and unless $2 is
# `ascii` any with other bytes. The limit is for a file that is one huge line.
op_holding() {
    text=$1 other=$(printf '[\200-\377]')
    [ "$2" != ascii ] || other=$(printf '^[\376\377][\376\377]')
    shift 2
    # shellcheck disable=SC3045 # dash, bash and BusyBox all have it.
    ulimit -v 524288 2>/dev/null
    cd "$root/" || exit
    grep -l -F -e "$text" -- "$@" || [ $? -eq 1 ] || exit
    grep -l -e "$other" -- "$@" || [ $? -eq 1 ]
}
