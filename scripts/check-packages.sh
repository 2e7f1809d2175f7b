#!/usr/bin/env bash
# Installs dumptriage in each way that users do, and has each binary triage a dump
# outside the checkout. It checks the last commit, and takes three release builds.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp testdata/win-x64-net3-wks-full-socket-pool.dmp.zst "$work/app.dmp.zst"
# One build folder for all three, so that the dependencies compile once.
mkdir -p "${CARGO_TARGET_DIR:=target}"
CARGO_TARGET_DIR=$(cd "$CARGO_TARGET_DIR" && pwd)
export CARGO_TARGET_DIR

triages() {
  (cd "$work" && "$2" app.dmp.zst --json --html page.html >report.json)
  grep -q '"cause": "unbounded-collection"' "$work/report.json"
  grep -q HttpSocketTokenPool "$work/page.html"
  rm "$work/page.html"
  echo "ok: $1"
}

archive=$(scripts/release.sh)
mkdir "$work/archive"
tar xzf "$archive" --strip-components 1 -C "$work/archive"
test -s "$work/archive/man/dumptriage.1"
test -s "$work/archive/completions/dumptriage.bash"
triages "the release archive" "$work/archive/dumptriage"

cargo install --locked --git "file://$checkout" --root "$work/git" dumptriage-cli
triages "cargo install --git" "$work/git/bin/dumptriage"

crates=(heapwalk dumptriage dumptriage-cli)
version=$("$work/git/bin/dumptriage" --version | cut -d' ' -f2)
cargo package --locked --no-verify "${crates[@]/#/--package=}"
cd "$work"
for crate in "${crates[@]}"; do
  tar xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate"
  test -s "$crate-$version/LICENSE-MIT"
done
# The unpacked libraries stand in for their published selves.
cargo install --path "dumptriage-cli-$version" --root "$work/crates" \
  --config "patch.crates-io.heapwalk.path='$work/heapwalk-$version'" \
  --config "patch.crates-io.dumptriage.path='$work/dumptriage-$version'"
triages "cargo package" "$work/crates/bin/dumptriage"
