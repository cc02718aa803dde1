// Package address decides where a daemon listens, and which address it tells the others.
package address

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/lazy"
)

// The default ports. Gossip takes the one above each, for TCP and UDP.
const (
	MetaPort = 7610
	NodePort = 7612
)

const maxPort = 1<<16 - 2

// hostName is compiled only if need be, since that would add 2 ms to the start of every program.
var hostName = lazy.Regexp(`^([A-Za-z0-9_][A-Za-z0-9_-]{0,62}\.?){1,16}$`)

// Address is a host and a port. An empty host is all of this machine's addresses, and port 0 is any that is free.
type Address struct {
	Host string
	Port int
}

// Parse reads HOST, HOST:PORT or :PORT. The port is the one given here if the text has none.
func Parse(text string, port int) (Address, error) {
	a := Address{Host: text, Port: port}
	if host, digits, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || number > maxPort {
			return a, fmt.Errorf("want a port from 0 to %d", maxPort)
		}
		a = Address{Host: host, Port: int(number)}
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		a.Host = text[1 : len(text)-1]
	}
	switch ip, err := netip.ParseAddr(a.Host); {
	case err == nil && (ip.Zone() != "" || ip.IsMulticast()):
		return a, errors.New("want an address that means one host, the same everywhere")
	case err == nil && ip.IsUnspecified():
		a.Host = ""
	case err == nil:
		a.Host = ip.Unmap().String()
	case a.Host != "" && (!hostName().MatchString(a.Host) || strings.Trim(a.Host, "0123456789.") == ""):
		return a, errors.New("want HOST, HOST:PORT or :PORT, such as 10.0.0.1, [fd00::1]:7610 or head.example.org")
	}
	return a, nil
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// Gossip returns where the daemon at this address gossips.
func (a Address) Gossip() Address {
	if a.Port != 0 {
		a.Port++
	}
	return a
}

// IsLoopback reports whether HOST:PORT can only ever be reached from its own machine.
func IsLoopback(text string) bool {
	host, _, _ := net.SplitHostPort(text)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Own returns the addresses at which other machines may reach this one, IPv4 first.
func Own() (own []netip.Addr) {
	interfaces, _ := net.Interfaces()
	for _, each := range interfaces {
		addresses, _ := each.Addrs()
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && each.Flags&net.FlagUp != 0 && prefix.Addr().IsGlobalUnicast() {
				own = append(own, prefix.Addr())
			}
		}
	}
	slices.SortFunc(own, netip.Addr.Compare)
	return own
}

// Only returns this machine's address, if it has just one of IPv4 or, failing that, of IPv6.
func Only() (netip.Addr, error) {
	own := Own()
	if len(own) == 0 {
		return netip.Addr{}, errors.New("this machine has no address but loopback; to use that, give: --listen 127.0.0.1")
	} else if len(own) == 1 || own[0].Is4() != own[1].Is4() {
		return own[0], nil
	}
	return netip.Addr{}, fmt.Errorf("this machine has the addresses %v; name the one that the other machines reach with --advertise", own)
}

// Lookup returns the IP address by which other machines know a host. Of several, it takes one that is preferred.
func Lookup(ctx context.Context, host string, preferred ...netip.Addr) (netip.Addr, error) {
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, Cause(err)
	}
	i := slices.IndexFunc(found, func(ip netip.Addr) bool { return slices.Contains(preferred, ip.Unmap()) })
	return outward(found[max(i, 0)].Unmap(), Address{Host: host}.String())
}

// outward undoes the habit of /etc/hosts to give a machine's own name a loopback address.
func outward(ip netip.Addr, named string) (netip.Addr, error) {
	if !ip.IsLoopback() || IsLoopback(named) {
		return ip, nil
	} else if only, err := Only(); err == nil {
		return only, nil
	}
	host, _, _ := net.SplitHostPort(named)
	return ip, fmt.Errorf("here the name %s stands for loopback, and this machine has the addresses %v; put one in /etc/hosts, or advertise it", host, Own())
}

// Toward returns the address from which this machine reaches the first of servers that it has a route to. It keeps the
// present one while that reaches any of them. No packet goes to the servers.
func Toward(ctx context.Context, servers []string, present string) (string, error) {
	var first string
	var trouble error
	for _, server := range servers {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", server)
		if err != nil {
			trouble = cmp.Or(trouble, fmt.Errorf("there is no way to the metadata server at %s: %w", server, Cause(err)))
			continue
		}
		conn.Close()
		switch source, err := outward(conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), server); {
		case err != nil:
			trouble = cmp.Or(trouble, err)
		case source.String() == present:
			return present, nil
		default:
			first = cmp.Or(first, source.String())
		}
	}
	if first == "" {
		return "", trouble
	}
	return first, nil
}
