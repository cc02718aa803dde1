//go:build !linux

package gf

import (
	"errors"

	urfave "github.com/urfave/cli/v2"
)

var errNoMounts = errors.New("mounting needs Linux")

func mountCluster(*call) error { return errNoMounts }

func unmount(*urfave.Context) error { return errNoMounts }
