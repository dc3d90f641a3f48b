#!/usr/bin/env bash
# Installs the last commit from a git URL and from its packages, and runs each `tallyhold dev` outside the checkout.
# Arguments go to `cargo install`. With --debug and CARGO_TARGET_DIR it can reuse compiled dependencies.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
dev=
trap '[[ -z $dev ]] || kill "$dev"; rm -rf "$work"' EXIT
export AWS_EC2_METADATA_DISABLED=true TALLYHOLD_ADMIN_KEY=check-install-admin-key-0123456789

install_from_git() {
  cargo install --locked --root "$work/git" --git "file://$work/source" tallyhold "$@"
}

install_from_packages() {
  cargo package --manifest-path "$work/source/Cargo.toml" --target-dir "$work/packed" \
    --workspace --exclude tallyhold-tests --no-verify
  mkdir -p "$work/crates/.cargo"
  for crate in "$work"/packed/package/*.crate; do
    tar -xzf "$crate" -C "$work/crates"
  done
  (
    cd "$work/crates"
    # The packages name each other by version, and no registry has them.
    for library in tallyhold-[a-z]*; do
      echo "patch.crates-io.${library%-[0-9]*}.path = '$library'"
    done > .cargo/config.toml
    cd tallyhold-[0-9]*
    # Puts the patches in the lock file, and moves no other version.
    cargo update --workspace
    cargo install --locked --root "$work/package" --path . "$@"
  )
}

check_dev() {
  local name=$1 url=
  mkdir "$work/run-$name"
  cd "$work/run-$name"
  touch output
  "$work/$name/bin/tallyhold" dev --port 0 > output &
  dev=$!
  for _ in {1..300}; do
    url=$(sed -n '1s/^listening on //p' output)
    [[ -z $url ]] || break
    sleep 0.1
  done
  [[ -n $url ]] || { echo "$name: dev did not start" >&2; exit 1; }
  for path in /openapi.json /console /v1/admin/catalog /v1/accounts/acme; do
    curl --fail --silent --show-error --location --noproxy '*' --output /dev/null \
      --header "Authorization: Bearer $TALLYHOLD_ADMIN_KEY" "$url$path"
  done
  kill "$dev"
  wait "$dev" || true
  dev=
  echo "$name: ok"
}

git clone --quiet "$root" "$work/source"
# In a shared target directory, cargo would take another commit's crates for fresh.
for profile in dev release; do
  cargo clean --quiet --manifest-path "$work/source/Cargo.toml" --workspace --profile "$profile"
done
install_from_git "$@"
install_from_packages "$@"
# Neither binary may lean on its sources.
rm -rf "$work/source" "$work/crates"
check_dev git
check_dev package
