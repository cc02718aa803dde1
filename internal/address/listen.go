package address

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
)

// Cause strips an error of the network of its system calls and addresses.
func Cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot look up %s", lookup.Name)
	}
	return err
}

// CannotListen words the failure to bind an address.
func CannotListen(a Address, err error) error {
	advice := "choose another with --listen, or listen in gfd.toml"
	if errors.Is(err, syscall.EADDRINUSE) {
		advice = "stop what is there, or " + advice
	}
	return fmt.Errorf("cannot listen on %s: %w; %s", a, Cause(err), advice)
}

// CheckFree fails if a daemon could not listen at the address, and gossip beside it.
func (a Address) CheckFree(ctx context.Context) error {
	var config net.ListenConfig
	for _, each := range []Address{a, a.Gossip()} {
		listener, err := config.Listen(ctx, "tcp", each.String())
		if err != nil {
			return CannotListen(each, err)
		}
		listener.Close()
		if bound := listener.Addr().String(); IsLoopback(bound) && !IsLoopback(each.String()) {
			return fmt.Errorf("here the name %s stands for %s, which only this machine can reach; advertise the name, and listen on an IP address or on all", a.Host, bound)
		}
	}
	packets, err := config.ListenPacket(ctx, "udp", a.Gossip().String())
	if err != nil {
		return CannotListen(a.Gossip(), err)
	}
	return packets.Close()
}

// IsOwn reports whether HOST:PORT is on this machine.
func IsOwn(ctx context.Context, text string) bool {
	a, err := Parse(text, 0)
	if err != nil {
		return false
	}
	ip, err := Lookup(ctx, a.Host)
	return err == nil && (ip.IsLoopback() || slices.Contains(Own(), ip))
}
