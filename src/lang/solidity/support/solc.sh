#!/bin/sh
# Stands in for one version of solc in a bundle. It is installed under the name solc-VERSION.
# It runs the compiler that the bundle has, or else the one that is installed.
version=${0##*/solc-}
compilers=$HOME
HOME=$USER_HOME
export SOLC_VERSION="$version" SOLC_JS="$compilers/$version/node_modules/solc"
if [ ! -d "$SOLC_JS" ]; then
    for svm in "$HOME/.svm" "${XDG_DATA_HOME:-$HOME/.local/share}/svm"; do
        [ ! -x "$svm/$version/solc-$version" ] || exec "$svm/$version/solc-$version" "$@"
    done
    case $(solc --version 2>/dev/null) in *"Version: $version+"*) exec solc "$@" ;; esac
    if ! solcjs=$(command -v solcjs); then
        echo "solc $version is needed; install it, or npm's solc@$version" >&2
        exit 1
    fi
    SOLC_JS=$(dirname "$(readlink -f "$solcjs")")
fi
exec node "$compilers/solc.cjs" "$@"
