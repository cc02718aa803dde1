package client

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

const (
	toleratedSkew = 10 * time.Second
	// A disk is nearly full when less than a tenth of it is free, unless that is still this much.
	ampleSpace       = 10 << 30
	authorityWarning = 365 * 24 * time.Hour
)

// judge reports what is wrong with the daemons that answered. Times and lives are the leader's, if it is among them.
func (d *doctor) judge(patients []*patient, leader *patient) {
	now, life := wallclock.Now().Add(leader.ahead), time.Duration(leader.vitals.GetCertificateLifeNanos())
	d.judgeProfile(now, life)
	d.judgeClock("", "this machine", -leader.ahead)
	versions := map[string][]string{}
	for _, p := range patients {
		name, expires := p.id.Name, time.Unix(p.vitals.CertificateExpiresUnix, 0)
		d.Daemons = append(d.Daemons, Daemon{name, string(p.id.Role), p.address, p.vitals.Version, p.vitals.MetricsUrl, expires})
		versions[p.vitals.Version] = append(versions[p.vitals.Version], name)
		if leader.vitals != nil {
			d.judgeClock(name, name, p.ahead-leader.ahead)
		}
		if expires.Sub(now) < life/3 {
			d.find(Expiry, name, "see its log, and check that it can write to its directory",
				"%s has saved no renewal of its certificate, which ends at %s", name, expires.Format(time.DateTime))
		}
		for _, disk := range p.vitals.Disks {
			d.judgeDisk(p.id, disk)
		}
	}
	if len(versions) > 1 {
		d.find(MixedVersions, "", "install one version everywhere, and restart the daemons that had another", "the daemons' versions differ: %s",
			strings.Join(convert(slices.Sorted(maps.Keys(versions)), func(v string) string { return v + " on " + someOf(versions[v]) }), "; "))
	}
}

func (d *doctor) judgeProfile(now time.Time, life time.Duration) {
	if end := d.creds.AuthorityExpires(); end.Sub(now) < authorityWarning {
		d.find(Expiry, "", `move to a new cluster before then; see "The CA" in docs/operations.md`, "the cluster's CA ends at %s", end.Local().Format(time.DateTime))
	}
	// The client's own certificate has been renewed by now, if that was due. The file's may not have been.
	saved, err := d.profile.Credentials()
	if err != nil || saved.Self.Role != session.User || saved.Expires().Sub(now) >= life*2/3 {
		return
	}
	if failure := d.unsaved.Load(); failure != nil {
		d.find(Expiry, "", "make the file and its directory writable, or use a copy that is; any command then renews it",
			"this profile ends at %s, and its renewal cannot be saved: %v", saved.Expires().Local().Format(time.DateTime), *failure)
	}
}

func (d *doctor) judgeClock(daemon, whose string, ahead time.Duration) {
	if ahead.Abs() > toleratedSkew {
		d.find(ClockSkew, daemon, "have both machines set their clocks by NTP", "the clock of %s is %v %s the leader's",
			whose, ahead.Abs().Round(time.Second), map[bool]string{true: "ahead of", false: "behind"}[ahead > 0])
	}
}

func (d *doctor) judgeDisk(id session.Identity, disk *wire.DiskSpace) {
	if disk.Trouble != nil {
		d.find(DiskSpace, id.Name, `mount it or replace it, as "Disks" in docs/install.md says, and run: gf restart `+id.Name,
			"a disk of %s is out of service: %s: %s", id.Name, names.Quote(string(disk.Path)), disk.Trouble)
		return
	}
	state, advice := "nearly full", "free some space there"
	if disk.Full {
		state = "full"
	} else if disk.Free >= min(disk.Size/10, ampleSpace) {
		return
	}
	if id.Role == session.Node {
		advice += ", or add nodes and run: gf rebalance"
	}
	d.find(DiskSpace, id.Name, advice, "the disk of %s is %s: %s has %s free of %s",
		id.Name, state, names.Quote(string(disk.Path)), units.BytesSize(float64(disk.Free)), units.BytesSize(float64(disk.Size)))
}
