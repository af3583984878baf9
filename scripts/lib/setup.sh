# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. Sourcing this moves to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep

# A need is a Debian package. "A|B" takes the first that the system offers, and "COMMAND:A" is met by any such command.
build_needs=(g++:g++ cmake:cmake ninja:ninja-build ccache:ccache libopenmpi-dev openmpi-bin libdnnl-dev libhwy-dev
  libcli11-dev nlohmann-json3-dev libfmt-dev libxxhash-dev zlib1g-dev libutf8proc-dev
  'libjpeg62-turbo-dev|libjpeg-turbo8-dev' libpng-dev libpcre2-dev libfast-float-dev libzip-dev)

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 2
}

has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    say "Cannot run this without root or sudo: $*"
    return 1
  fi
}

choices_for() {
  local packages=${1#*:}
  echo "${packages//|/ }"
}

is_met() {
  [[ $1 == *:* ]] && has "${1%%:*}" && return
  local package
  for package in $(choices_for "$1"); do
    dpkg-query --status "$package" 2>/dev/null | grep '^Status: .* ok installed' >/dev/null && return
  done
  return 1
}

offered_package() {
  local package
  for package in $(choices_for "$1"); do
    LC_ALL=C apt-cache policy "$package" | grep 'Candidate: [0-9]' >/dev/null && echo "$package" && return
  done
  say "This system's package lists have no ${1#*:}."
  return 1
}

# Fails if one of the needs cannot be met.
try_to_install() {
  local need missing=() packages=()
  for need in "$@"; do is_met "$need" || missing+=("$need"); done
  ((${#missing[@]})) || return 0
  has apt-get || return
  say "Installing: ${missing[*]#*:}"
  # One broken source fails the update, though the others may well have all that we need.
  [[ ${package_lists_updated:-} ]] || as_root apt-get update -qq || true
  package_lists_updated=yes
  for need in "${missing[@]}"; do packages+=("$(offered_package "$need")") || return; done
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${packages[@]}" >/dev/null
}

require() {
  if has apt-get; then
    try_to_install "$@" || die "could not install the packages above. Install them as root, then run this again."
  else
    say "Not Debian or Ubuntu, so nothing is installed. This needs your system's counterparts of: ${*#*:}"
  fi
}

# go_on_without WHAT CONSEQUENCE: for a download that has failed. CI must not pass without it.
go_on_without() {
  [[ ! ${CI:-} ]] || die "could not install $1, which CI needs."
  say "Could not install $1. $2"
}

install_for_tests() {
  local need
  for need in "$@"; do
    try_to_install "$need" || go_on_without "${need#*:}" "The tests that need it will be skipped."
  done
}

# The tests start a Slurm of their own. Unless a policy forbids it, Debian starts a package's services as it installs it.
install_slurm() {
  local policy=/usr/sbin/policy-rc.d
  install_for_tests pgrep:procps
  if { is_met slurm-wlm && is_met munge; } || [[ -e $policy ]] || ! has apt-get; then
    install_for_tests slurm-wlm munge
  elif as_root install -m 755 /dev/stdin "$policy" <<<$'#!/bin/sh\nexit 101'; then
    (
      trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
      install_for_tests slurm-wlm munge
    )
  else
    go_on_without slurm-wlm "The tests that need it will be skipped."
  fi
}

# conda_environment FOLDER PACKAGE...: fails if there is no conda here, or it cannot get the packages.
conda_environment() {
  local folder=$1 conda
  shift
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  [[ $conda ]] || return
  say "Installing from conda-forge into $folder: $*"
  rm -rf "$folder"
  "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >/dev/null
}

pip_environment() {
  local folder=$1
  shift
  require python3-venv
  say "Installing with pip into $folder: $*"
  python3 -m venv --clear "$folder" && "$folder/bin/pip" install --quiet "$@"
}

# Prints the folder that holds a Python with PyTorch and its model libraries, and ruff and mypy.
python_tools() {
  # The linters are pinned, since each release finds new faults.
  local packages=(numpy safetensors torchvision timm transformers tensorboard pytest 'ruff==0.16.*' 'mypy==2.3.*')
  # For PyTorch's op_db, a notebook and LoRA. pip sees the PyTorch that is there by then, and brings no other.
  local from_pip=(expecttest hypothesis ipykernel peft) folder
  folder=$cache/python-$(cksum <<<"${packages[*]} ${from_pip[*]}" | cut -d ' ' -f 1)
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $folder/complete ]] && exit
    conda_environment "$folder" python=3.11 pytorch-cpu "${packages[@]}" ||
      pip_environment "$folder" torch "${packages[@]}" ||
      die "could not install PyTorch, from conda-forge or with pip."
    "$folder/bin/python" -m pip install --quiet "${from_pip[@]}" || die "could not install ${from_pip[*]}."
    touch "$folder/complete"
  ) 9>"$folder.lock" >&2 && echo "$folder/bin"
}

# Prints the command for clang-format or clang-tidy. Releases disagree, so everyone uses the same one.
clang_tool() {
  local release=22
  local folder=$cache/clang-$release
  if [[ -x $folder/bin/$1 ]]; then
    echo "$folder/bin/$1"
  elif try_to_install "$1-$release:$1-$release"; then
    echo "$1-$release"
  elif conda_environment "$folder" "clang-tools=$release" "clang-$release"; then
    echo "$folder/bin/$1"
  else
    die "$1 $release is in neither the system's packages nor conda-forge. Put $1-$release on the PATH."
  fi
}

has_nvcc() { has nvcc || [[ -x /usr/local/cuda/bin/nvcc ]]; }

# Without these headers CMake leaves the plugin out, or fails if it was told to build it.
fetch_cuda_headers() {
  has_nvcc || return 0
  python3 -m pip --version >/dev/null 2>&1 || try_to_install python3-pip || true
  scripts/fetch-cudnn-frontend || go_on_without cudnn-frontend "The CUDA plugin cannot be built without it."
}

# Configures build/ with the given options, and then those in $CMAKE_ARGS.
configure() {
  local more
  read -ra more <<<"${CMAKE_ARGS:-}"
  CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S . -B build "$@" "${more[@]}"
}

# Builds the given target, or all.
build() { cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${1:-all}"; }

# Makes sure of build/lockstep alone, for scripts that need neither the tests nor the CUDA plugin.
build_executable() {
  require "${build_needs[@]}"
  [[ -e build/compile_commands.json ]] || configure -DLOCKSTEP_TESTS=OFF
  build lockstep
}

# Installs what the tests need, and configures build/ to have them.
configure_with_tests() {
  # .ci/run has done so, and its steps run side by side.
  [[ ! ${LOCKSTEP_CONFIGURED:-} ]] || return 0
  require "${build_needs[@]}" 'libcatch2-dev|catch2' python3-pytest python3-numpy python3-jsonschema dpkg-dev ip:iproute2
  install_slurm
  fetch_cuda_headers
  configure -DLOCKSTEP_TESTS=ON
}
