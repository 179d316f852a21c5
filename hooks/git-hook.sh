#!/bin/sh
# Written by `ohx hook install`. `ohx hook uninstall` puts back what was here.
if [ ! -x @PYTHON@ ]; then
    echo 'Refused: the ohx that wrote this hook is gone. Install it, then run `ohx hook install` again.' >&2
    exit 2
fi
# -E and -P keep PYTHONPATH and the current folder, which is the candidate's, off the import path.
exec @PYTHON@ -E -P -m ohx hook run @NAME@ --store=@STORE@ --script="$0" -- "$@"
