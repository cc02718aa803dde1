package hostlist

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"gridfield/internal/lazy"
	"gridfield/internal/names"
	"gridfield/internal/textfile"
)

const (
	maxFile = 4 << 20
	// maxNamed leaves room for a file that repeats each host once per CPU.
	maxNamed = 256 * MaxHosts
)

// Host is a machine that is to have a node.
type Host struct {
	// Login is what ssh is given: HOST or USER@HOST.
	Login string
	// Site and Slots are zero if they were not given.
	Site  string
	Slots int
}

// No word may start with a dash or hold a shell's syntax, since an ssh config can put it in a ProxyCommand.
// The patterns do not count, since that would make them dear to compile at the start of every program.
const maxUserName, maxHostName = 128, 253

var (
	userName = lazy.Regexp(`^\w[\w.@-]*$`)
	hostName = lazy.Regexp(`^[A-Za-z0-9][\w.-]*$`)
)

// Node returns the name of the host's node.
func (h Host) Node() string { return NodeName(h.Login[strings.LastIndexByte(h.Login, '@')+1:]) }

// NodeName makes a node's name of a host's name or address.
func NodeName(host string) string {
	if strings.Contains(host, ":") {
		return "ip-" + strings.ToLower(strings.ReplaceAll(host, ":", "-"))
	}
	return strings.ToLower(host)
}

func checkLogin(login string) error {
	at := strings.LastIndexByte(login, '@')
	host := login[at+1:]
	address, notAddress := netip.ParseAddr(host)
	switch {
	case at >= 0 && (at > maxUserName || !userName().MatchString(login[:at])):
		return fmt.Errorf("%s is not a user's name", names.Quote(login[:at]))
	case len(host) <= maxHostName && hostName().MatchString(host) || notAddress == nil && address.Zone() == "":
		return nil
	case strings.Count(host, ":") == 1:
		return fmt.Errorf("%s is not a host's name; a port belongs in ~/.ssh/config, and a count of slots in a host file, as slots=N", names.Quote(host))
	default:
		return fmt.Errorf("%s is not a host's name", names.Quote(host))
	}
}

type reader struct {
	hosts  []Host
	byNode map[string]Host
	named  int
}

// Read returns the hosts in a list, or in the file that it names. Each host counts once.
func Read(list string) (_ []Host, err error) {
	r := &reader{byNode: map[string]Host{}}
	path, marked := strings.CutPrefix(list, "@")
	if info, missing := os.Stat(path); marked || strings.Contains(path, "/") || missing == nil && info.Mode().IsRegular() {
		err = r.addFile(path)
	} else {
		err = r.add(list, Host{})
	}
	if err == nil && r.hosts == nil {
		return nil, errors.New("it names no host")
	}
	return r.hosts, err
}

func (r *reader) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	lines, err := textfile.Lines(file, maxFile)
	for i, line := range lines {
		if err := r.addLine(line); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return err
}

// addLine reads hosts, followed by any of site=NAME and slots=N.
func (r *reader) addLine(line string) error {
	var like Host
	var list []string
	for word := range strings.FieldsSeq(line) {
		switch key, value, isOption := strings.Cut(word, "="); {
		case !isOption:
			list = append(list, word)
		case list == nil:
			return errors.New("want the host first")
		case strings.EqualFold(key, "site") && value != "":
			like.Site = value
		case strings.EqualFold(key, "slots"):
			slots, err := strconv.ParseUint(value, 10, 16)
			if like.Slots = int(slots); err != nil || slots == 0 {
				return fmt.Errorf("%s: want from 1 to 65535 slots", names.Quote(word))
			}
		default:
			return fmt.Errorf("%s: want site=NAME or slots=N", names.Quote(word))
		}
	}
	return r.add(strings.Join(list, " "), like)
}

func (r *reader) add(list string, like Host) error {
	logins, err := Expand(list)
	if r.named += len(logins); err != nil {
		return err
	} else if r.named > maxNamed {
		return errTooMany
	}
	for _, like.Login = range logins {
		if err := checkLogin(like.Login); err != nil {
			return err
		}
		switch earlier, seen := r.byNode[like.Node()]; {
		case !seen && len(r.hosts) == MaxHosts:
			return errTooMany
		case !seen:
			r.hosts, r.byNode[like.Node()] = append(r.hosts, like), like
		case !strings.EqualFold(earlier.Login, like.Login) || earlier.Site != like.Site || earlier.Slots != like.Slots:
			return fmt.Errorf("%s is named twice, in different ways", like.Node())
		}
	}
	return nil
}
