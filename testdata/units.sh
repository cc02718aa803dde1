# Does what systemd would with the units of a package that is installed under $1. It runs as root, in namespaces of its own.
set -eux
mount -t overlay -o "lowerdir=$1/usr:/usr" package /usr
mount -t tmpfs state /var/lib
ip link set lo up
export PATH=/usr/sbin:/usr/bin
unset GF_CONFIG XDG_CONFIG_HOME
setting() { sed -n "s/^$2=//p" "/usr/lib/systemd/system/gridfield-$1.service"; }
eventually() { tries=0; until "$@"; do [ $((tries += 1)) -lt 1000 ]; sleep 0.05; done; }

systemd-analyze verify --recursive-errors=no /usr/lib/systemd/system/gridfield-*.service >said 2>&1
[ ! -s said ] || { cat said >&2; exit 1; }

[ ! -e "$(setting meta ConditionPathExists)" ]
gfd init --advertise 127.0.0.1
[ -e "$(setting meta ConditionPathExists)" ]
$(setting meta ExecStart) 2>meta.log &
meta=$!
eventually gf status

[ ! -e "$(setting node ConditionPathExists)" ]
gfd join "$(gf token)"
[ -e "$(setting node ConditionPathExists)" ]
$(setting node ExecStart) 2>node.log &
node=$!
eventually sh -c 'gf nodes | grep -qw up'

setting meta ExecReload | MAINPID=$meta sh -e
setting node ExecReload | MAINPID=$node sh -e
eventually sh -c '[ "$(cat meta.log node.log | grep -c msg=started)" = 4 ]'
eventually sh -c 'gf nodes --json | grep -q "\"connected\": *true"'
sh "$2"

gf submit sh -c 'setsid sleep 600 & echo $! >orphan; wait'
eventually test -s orphan
kill $node
wait $node
[ ! -e "/proc/$(cat orphan)" ]
kill $meta
wait $meta
