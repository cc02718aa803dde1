package gf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"
	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/address"
	"gridfield/internal/cli"
	"gridfield/internal/cluster"
	"gridfield/internal/daemondir"
	"gridfield/internal/hostlist"
	"gridfield/internal/names"
	"gridfield/internal/slurm"
)

func hostDirFlag() urfave.Flag {
	return textFlag("host-dir", "keep each host's node under `DIRECTORY` there (default: its TMPDIR if the node is temporary, else the home)")
}

// hostOptions reads the flags of up that are about other machines.
func hostOptions(c *urfave.Context, options *cluster.Options) error {
	var hostsErr, sshErr, dirErr, listenErr error
	options.Hosts, hostsErr = parsed(c, "hosts", readHosts)
	options.SSH, sshErr = parsed(c, "ssh", commandWords)
	options.HostDir, dirErr = parsed(c, "host-dir", hostDir)
	options.Listen, listenErr = parsed(c, "listen", func(text string) (string, error) { return ownAddress(c.Context, text) })
	count, inSlurm := len(options.Hosts), c.Bool("slurm")
	switch err := cmp.Or(hostsErr, sshErr, dirErr, listenErr); {
	case err != nil:
		return err
	case inSlurm && count > 0:
		return cli.Usagef("give only one of --hosts and --slurm")
	case inSlurm && !options.Temporary:
		return cli.Usagef("--slurm needs a COMMAND and no --dir, since its nodes go with the job; for a shell, give: -- bash")
	case count == 0 && c.IsSet("ssh"):
		return cli.Usagef("--ssh needs --hosts")
	case count == 0 && !inSlurm && c.IsSet("host-dir"):
		return cli.Usagef("--host-dir needs --hosts or --slurm")
	case inSlurm:
		if options.Allocation, err = slurm.Current(os.Getenv); err != nil {
			return err
		}
		count = len(options.Allocation.Grants)
	}
	if count > 0 && options.Sites != nil && len(options.Sites) != count {
		return cli.Usagef("--sites has %s, for %s", names.Count(len(options.Sites), "node"), names.Count(count, "host"))
	}
	return nil
}

func readHosts(list string) ([]hostlist.Host, error) {
	hosts, err := hostlist.Read(list)
	for _, host := range hosts {
		if _, err := siteName(host.Site); host.Site != "" && err != nil {
			return nil, fmt.Errorf("the site of %s: %w", host.Login, err)
		}
	}
	return hosts, err
}

func siteName(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	} else if bad, ok := errors.AsType[*daemondir.BadSetting](daemondir.Settings{Site: text}.Check()); ok {
		return "", bad.Cause
	}
	return text, nil
}

// commandWords makes a relative program absolute, since "gf down" runs it too, from anywhere.
func commandWords(text string) ([]string, error) {
	words, err := shlex.Split(text)
	if err != nil || len(words) == 0 {
		return nil, errors.New("want a command such as 'ssh -p 2222'")
	} else if strings.Contains(words[0], "/") {
		words[0], err = filepath.Abs(words[0])
	}
	return words, err
}

func hostDir(text string) (string, error) {
	if text == "" || strings.Contains(text, "\n") || text != strings.ToValidUTF8(text, "") {
		return "", errors.New("want a path in UTF-8, on one line")
	}
	return filepath.Clean(text), nil
}

func ownAddress(ctx context.Context, text string) (string, error) {
	at, err := address.Parse(text, 0)
	if err == nil && at.Host != "" && at.Port == 0 {
		var ip netip.Addr
		if ip, err = address.Lookup(ctx, at.Host); err == nil && (ip.IsLoopback() || slices.Contains(address.Own(), ip)) {
			return ip.String(), nil
		}
	}
	return "", fmt.Errorf("want one of this machine's addresses, with no port: %v", address.Own())
}
