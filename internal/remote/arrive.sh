# Runs first on a host, under any POSIX shell. It is sent as one line, so every statement ends in ";".
# All that varies is read from stdin, and so is never parsed as shell text.

say() { printf '\ngridfield: %s\n' "$*"; };
fail() { say failed "$*"; exit 1; };
matches() { [ -f "$1" ] && [ -x "$1" ] && [ "$(sha256sum <"$1")" = "$sum  -" ]; };

# The directories that were made here go again, unless they hold a node, or anything that their owner has put there.
tidy() {
	rm -f "$home/gfd.new";
	[ -d "$home/node" ] && return;
	rm -f "$home/gfd";
	rmdir "$home" 2>/dev/null || return;
	while [ "$base" != "$existing" ] && rmdir "$base" 2>/dev/null; do base=$(dirname "$base"); done;
};

IFS= read -r purpose && IFS= read -r base && IFS= read -r leaf || exit 1;
case $purpose:$base in
	scratch:) base=${SLURM_TMPDIR:-${TMPDIR:-/tmp}}; [ -d "$base" ] || base=/tmp;;
	*:) base=${XDG_DATA_HOME:-$HOME/.local/share}/gridfield/hosts;;
	*:/*) ;;
	*) base=$HOME/${base#"~/"};;
esac;
home=$base/$leaf;
existing=$base;
while [ ! -e "$existing" ]; do existing=$(dirname "$existing"); done;
[ -d "$home/node" ] && holds=node || holds=nothing;
say hello "$holds" "$(uname -s)" "$(uname -m)" "${SLURM_LAUNCH_NODE_IPADDR:-${SSH_CONNECTION%% *}}";

IFS= read -r sum && IFS= read -r size && IFS= read -r origin || exit 0;
trouble=$(umask 077; mkdir -p "$home" 2>&1) || fail "$trouble";
[ -O "$home" ] && [ ! -L "$home" ] || fail "$home belongs to another user";
trap tidy EXIT;
# A signal is for gfd to act on, and this shell must outlive it.
trap : HUP INT TERM PIPE;

# Another user could change a file of theirs after it has been checked.
[ -n "$(find "$origin" -prune \( -user 0 -o -user "$(id -u)" \) 2>/dev/null)" ] || origin=;
for gfd in "$home/gfd" "$origin" "$(command -v gfd)" ""; do matches "$gfd" && break; done;
if [ -z "$gfd" ]; then
	gfd=$home/gfd;
	say send;
	trouble=$(head -c "$size" 2>&1 >"$gfd.new") || fail "cannot write $gfd: $trouble";
	chmod 700 "$gfd.new";
	[ -x "$gfd.new" ] || fail "programs may not run in $base; name another place with --host-dir";
	matches "$gfd.new" || fail "the copy of gfd is damaged, or there is no sha256sum to check it";
	mv -f "$gfd.new" "$gfd" || exit 1;
fi;
"$gfd" host --dir "$home";
