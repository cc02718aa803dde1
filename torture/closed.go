package torture

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/hashicorp/memberlist"

	"gridfield/internal/session"
	"gridfield/torture/rig"
)

// checkClosed knocks at each of the cluster's ports without the right to enter.
func checkClosed(c *rig.Cluster) error {
	own, err := session.ReadProfile(c.Profile())
	if err != nil {
		return err
	}
	authority, err := session.NewAuthority()
	if err != nil {
		return err
	}
	foreign, err := authority.Issue(session.Identity{Role: session.User, Name: "root"}, own.Servers)
	if err != nil {
		return err
	}
	strangers := map[string]*tls.Config{"no certificate": {}, "a foreign certificate": {}, "TLS 1.2": {MaxVersion: tls.VersionTLS12}}
	for name, profile := range map[string]session.Profile{"a foreign certificate": foreign, "TLS 1.2": own} {
		cert, err := tls.X509KeyPair([]byte(profile.Cert), []byte(profile.Key))
		if err != nil {
			return err
		}
		strangers[name].GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
	}
	for _, d := range c.Daemons() {
		for name, config := range strangers {
			if err := refusesTLS(d.Address.String(), config); err != nil {
				return fmt.Errorf("%s did not refuse a client with %s: %w", d.Name, name, err)
			}
		}
	}
	// Each waits for its daemon to hang up, so they wait together.
	refusals := make(chan error)
	for _, d := range c.Daemons() {
		go func() { refusals <- refusesPlain(d) }()
	}
	for range c.Daemons() {
		err = errors.Join(err, <-refusals)
	}
	return errors.Join(err, refusePlainGossip(c.Daemons()))
}

func knock(address string) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", address, session.Patience)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(session.Patience))
}

func refusesTLS(address string, config *tls.Config) error {
	conn, err := knock(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	// It is the daemon's check that is on trial, so the client makes none.
	config.InsecureSkipVerify, config.NextProtos = true, []string{string(session.Calls), string(session.Fragments)}
	_, err = tls.Client(conn, config).Read(make([]byte, 1))
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return nil
	}
	return errors.Join(errors.New("it sent no alert"), err)
}

func refusesPlain(d *rig.Daemon) error {
	conn, err := knock(d.Address.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"); err != nil {
		return err
	}
	if answer, err := io.ReadAll(conn); len(answer) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s did not hang up on a plain client; it said %q", d.Name, answer)
	}
	return nil
}

func refusePlainGossip(daemons []*rig.Daemon) error {
	config := memberlist.DefaultLocalConfig()
	config.Name, config.Label, config.LogOutput = "stranger", "gridfield/1", io.Discard
	config.BindAddr, config.BindPort = "127.0.0.1", 0
	stranger, err := memberlist.Create(config)
	if err != nil {
		return err
	}
	for _, d := range daemons {
		if joined, _ := stranger.Join([]string{d.GossipAddress.String()}); joined > 0 {
			err = errors.Join(err, fmt.Errorf("%s gossips without a key", d.Name))
		}
	}
	return errors.Join(err, stranger.Shutdown())
}
