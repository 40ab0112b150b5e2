#!/usr/bin/env bash
# Unpacks Redis 6.0, the oldest that mcpgate supports, from Debian 11 into the
# given folder. Its bin folder then has redis-server. Needs apt with its lists, and not root.
set -euo pipefail
rm -rf "$1"
mkdir -p "$1"/{bin,apt/lists/partial}
cd "$1"

# shellcheck disable=SC2016 # apt expands it.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
echo "deb $mirror bullseye main" >apt/sources.list
apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/apt/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::Cache=$PWD/apt"
	-o "Dir::State::lists=$PWD/apt/lists" -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download redis-tools libatomic1 libjemalloc2 liblua5.1-0 liblzf1 libssl1.1 lua-bitop lua-cjson
for package in *.deb; do
	dpkg --extract "$package" root
done
rm -r apt ./*.deb

# Debian ships one program, which acts on the name that it is called by.
ln -s redis-check-rdb root/usr/bin/redis-server
libraries=("$PWD"/root/usr/lib/*-linux-gnu)
printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "${libraries[0]}" "$PWD/root/usr/bin/redis-server" >bin/redis-server
chmod +x bin/redis-server
bin/redis-server --version | grep -F ' v=6.0.'
