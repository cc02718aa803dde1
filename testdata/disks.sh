# A node with two disks that are filesystems of their own, run by the account $1. It starts as root, in namespaces of its own.
set -eux
account=$1
mount -t tmpfs -o mode=755 work /mnt
mkdir /mnt/bin /mnt/home /mnt/a /mnt/b
for command in gf gfd gfrun; do cp "$(command -v $command)" /mnt/bin/; done
mount -t tmpfs -o size=64m,mode=755 a /mnt/a
mount -t tmpfs -o size=64m,mode=755 b /mnt/b
# As systemd has it, so that the node's own namespace follows.
mount --make-rshared /mnt
chown "$account" /mnt/home /mnt/a /mnt/b
cd /mnt/home
export PATH=/mnt/bin:$PATH HOME=/mnt/home TMPDIR=/mnt/home GF_CONFIG=/mnt/home/cluster/profile.json
as() { setpriv --reuid "$account" --regid "$(id -g "$account")" --clear-groups "$@"; }
eventually() { tries=0; until "$@"; do [ $((tries += 1)) -lt 1000 ]; sleep 0.05; done; }
holds() { [ "$(ls "$1/fragments" | grep -c '^[0-9a-f]*$')" = "$2" ]; }
# What is stored at once may share a disk, so this draws one 30 times.
scatter() { dir=$1; shift; for part in part.*; do gf put "$@" "$part" "$dir/"; done; }

as gf up --dir cluster --nodes 1 --slots 2
as gfd join "$(as gf token)" --dir node --name stack --listen 127.0.0.1:0 --disk /mnt/a --disk /mnt/b
as gfd join "$(as gf token)" --dir other --name other --listen 127.0.0.1:0 --disk /mnt/b 2>said && exit 1
grep 'another node' said
[ ! -e other ]
as gfd serve --dir node 2>log &
eventually sh -c 'gf nodes | grep -q "^stack .* up "'

# Tasks open the very files that the disks hold.
seq 100000 >numbers
split -n l/30 numbers part.
scatter /numbers --copies 1 --on stack
as gfrun stat -c %d:%i gf:/numbers | sort >opened
stat -c %d:%i /mnt/[ab]/fragments/[0-9a-f][0-9a-f]* | sort >stored
gf job last --json | grep -c '"local": true' >local
[ "$(comm -12 opened stored | wc -l)" = "$(cat local)" ]
[ "$(comm -12 opened stored | cut -d: -f1 | uniq | wc -l)" = 2 ]
as gfrun sh -c 'chmod u+w "$0"; [ "$GF_ATTEMPT" != 1 ] || echo spoilt >>"$0"; true' gf:/numbers 2>said
gf check --deep /numbers
if [ "$account" = root ]; then
	head -c 2000000 /dev/zero | gf put --copies 1 --on stack - /whole
	echo stack >hosts
	gf user add guest --account nobody --profile guest.json
	for profile in "$GF_CONFIG" guest.json; do
		GF_CONFIG=$profile gfrun cat gf:/numbers | cmp - numbers
		GF_CONFIG=$profile gfrun -H hosts sh -c 'cat "$0" >/dev/null && ! touch "$0" && stat -c %d:%i "$0"' gf:/whole >opened
		stat -c %d:%i /mnt/[ab]/fragments/* | grep -xf opened
	done
	gf rm /whole
fi

# A disk goes while the node runs, and stays away over a restart. Its mount point is left alone.
gf rep --copies 2 --wait /numbers
gf restart stack
umount /mnt/b
chown "$account" /mnt/b
as gfrun cat gf:/numbers | cmp - numbers
eventually holds /mnt/a 30
gf restart stack
gf put -n 30 numbers /more
gf nodes 2>&1 | grep 'stack.*/mnt/b.*not mounted'
[ -z "$(ls -A /mnt/b)" ]

# Its replacement takes replicas once it is declared new, until it fails.
mount -t tmpfs -o size=64m,mode=755,uid="$(id -u "$account")" b /mnt/b
touch /mnt/b/new-disk
gf restart stack
scatter /most
holds /mnt/b 0 && exit 1
mount -o remount,ro /mnt/b
scatter /last --copies 1 --on stack
gf nodes 2>&1 | grep 'stack.*/mnt/b.*read-only'
eventually holds /mnt/a 120
gf check --deep /
