#!/usr/bin/env bash
# Lints and type-checks the clients and examples that are not Go. On Debian, as
# root, it installs the tools that are missing.
#
# With --write it first regenerates Node's declarations from the JSDoc.
set -euo pipefail
cd "$(dirname "$0")"

missing=()
for need in mypy:mypy flake8:flake8 php:php-cli phpcs:php-codesniffer npm:npm; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
php -r 'exit(extension_loaded("xmlwriter") ? 0 : 1);' 2>/dev/null || missing+=(php-xml)
if ((${#missing[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
fi
[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --no-audit --no-fund
find node_modules -name '*.go' -delete # or Go's tools take them for ours

sources() { find . ../examples -name node_modules -prune -o -name "$1" -print; }

echo "Python"
sources '*.py' | xargs flake8 --max-line-length 120
# One at a time, since scripts in different folders may share a name.
sources '*.py' | MYPYPATH=python xargs -n 1 mypy --strict --python-version 3.9 --no-error-summary

echo "PHP"
sources '*.php' | xargs -n 1 php -l >/dev/null
sources '*.php' | xargs phpcs -q --standard=phpcs.xml

echo "Node"
declarations=$(mktemp -d)
trap 'rm -r "$declarations"' EXIT
npx tsc node/scheduld.cjs --ignoreConfig --allowJs --strict --types node --target esnext --module nodenext --declaration --emitDeclarationOnly --outDir "$declarations"
[[ ${1-} != --write ]] || cp "$declarations/scheduld.d.cts" node/
diff -u node/scheduld.d.cts "$declarations/scheduld.d.cts" || {
  echo "node/scheduld.d.cts is out of date: run clients/lint.sh --write" >&2
  exit 1
}
npx tsc
cd .. # ESLint looks at nothing above its working folder
clients/node_modules/.bin/eslint --config clients/eslint.config.mjs --max-warnings 0 clients examples
