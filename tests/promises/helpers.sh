commit() { git add -A && git commit -q -m "$1"; }

exits() {
  wanted=$1 status=0
  shift
  "$@" || status=$?
  [ "$status" = "$wanted" ] || { echo "$* exited with $status, not $wanted" >&2; return 1; }
}
