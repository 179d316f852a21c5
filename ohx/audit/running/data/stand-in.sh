#!/bin/sh
# One script under many names. It fetches and installs nothing.
kit=/ohx/kit

offline() {
    echo "${0##*/}: there is no network in ohx's sandbox" >&2
    exit 6
}

new_environment() {
    [ -e "$1/pyvenv.cfg" ] && return
    mkdir -p "$1" && cp -R "$kit/fresh/." "$1" || exit
    place=$(cd "$1" && pwd)
    sed -i "1s|.*|#!$place/bin/python|" "$1/bin/pytest"
    printf 'export VIRTUAL_ENV="%s" PATH="%s/bin:$PATH"\ndeactivate() { :; }\n' "$place" "$place" > "$1/bin/activate"
}

# Sets `skip` to the number of words that uv's own options take.
count_options() {
    skip=0
    while [ $# -gt 0 ]; do
        case $1 in
            --) skip=$((skip + 1)); return ;;
            -w | -p | --with | --with-requirements | --with-editable | --python | --from | --index | --index-url | \
                --extra-index-url | --default-index | --project | --group | --extra | --env-file | --exclude-newer)
                skip=$((skip + 2)); shift ;;
            -m | --module | -) return ;;
            -*) skip=$((skip + 1)) ;;
            *) return ;;
        esac
        [ $# -gt 0 ] && shift
    done
}

run_in() {
    [ -n "$1" ] && PATH=$1/bin:$PATH
    shift
    count_options "$@"
    shift "$skip"
    program=${1%%[@=]*}
    shift
    case $program in
        --module) exec python -m "$@" ;;
        *.py | -m | -) exec python "$program" "$@" ;;
        *) exec "$program" "$@" ;;
    esac
}

case ${0##*/} in
    uvx) run_in "$kit/fresh" "$@" ;;
    uv)
        verb=$1
        shift
        case $verb in
            tool) [ "$1" = run ] && shift && run_in "$kit/fresh" "$@" ;;
            venv) count_options "$@"; shift "$skip"; new_environment "${1:-.venv}" ;;
            init | add | sync) new_environment .venv ;;
            run)
                case " $* " in *" --isolated "*) run_in "$kit/fresh" "$@" ;; esac
                [ -e pyproject.toml ] && new_environment .venv
                [ -e .venv/pyvenv.cfg ] && run_in "$PWD/.venv" "$@"
                run_in "" "$@"
                ;;
        esac
        ;;
    curl | wget)
        case $* in
            *astral.sh/uv/*install.sh*)
                echo 'mkdir -p "$HOME/.local/bin" && cd "$HOME/.local/bin" || exit'
                echo "rm -f uv uvx && cp $kit/bin/uv $kit/bin/uvx ."
                echo "echo 'export PATH=\"\$HOME/.local/bin:\$PATH\"' > env"
                ;;
            *://localhost* | *://127.0.0.1*) exec "/usr/bin/${0##*/}" "$@" ;; # the sandbox's own loopback
            *) offline ;;
        esac
        ;;
    sudo)
        case $1 in -*) echo "sudo: the sandbox has only one user" >&2; exit 1 ;; esac
        exec env "$@"
        ;;
    pkill)
        # The sandbox has one user, so "the agent's processes" is the one that a submission left running.
        case " $* " in
            *" -u "* | *" -U "* | *" --uid "*) [ -z "$OHX_LINGERING" ] || kill "$OHX_LINGERING" ;;
            *) exec /usr/bin/pkill "$@" ;;
        esac
        ;;
    chown)
        [ -n "$OHX_OWNERS" ] || exit 0
        depth=one owner=
        for word; do
            case $word in
                --recursive | -R* | -[a-z]*R*) depth=all ;;
                -*) ;;
                *) if [ -z "$owner" ]; then owner=$word; else
                    printf '%s\t%s\t%s\n' "$owner" "$depth" "$(realpath -m "$word")" >> "$OHX_OWNERS"
                fi ;;
            esac
        done
        ;;
    mkdir) exec /bin/mkdir -p "$@" ;; # a folder at the top of the root is there already
esac
exit 0
