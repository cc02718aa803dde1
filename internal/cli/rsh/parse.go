package rsh

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	"gridfield/internal/names"
)

// The options of ssh, rsh and gfrcmd that only concern how a connection is made.
const (
	ignoredSwitches = "1246ACKTXYadkqrtvxy"
	ignoredValues   = "Fcilmop"
)

type request struct {
	node, command string
	noInput       bool
}

// parse takes options on either side of the node, as rsh does.
func parse(args []string) (*request, error) {
	r := &request{}
	args, err := r.takeOptions(args)
	if err != nil {
		return nil, err
	} else if len(args) == 0 {
		return nil, errors.New("name a node and a command")
	}
	r.node = strings.ToLower(args[0][strings.LastIndexByte(args[0], '@')+1:])
	if args, err = r.takeOptions(args[1:]); err != nil {
		return nil, err
	} else if len(args) == 0 {
		return nil, errors.New("name a command: there is no interactive login")
	}
	r.command = strings.Join(args, " ")
	return r, nil
}

func (r *request) takeOptions(args []string) (rest []string, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0]
		switch args = args[1:]; word {
		case "--":
			return args, nil
		case "--help", "-h":
			return nil, flag.ErrHelp
		}
		switch valueFollows, err := r.takeLetters(word); {
		case err != nil:
			return nil, err
		case valueFollows && len(args) == 0:
			return nil, fmt.Errorf("%s needs a value", word)
		case valueFollows:
			args = args[1:]
		}
	}
	return args, nil
}

func (r *request) takeLetters(word string) (valueFollows bool, err error) {
	for i, letter := range word[1:] {
		switch {
		case letter == 'n':
			r.noInput = true
		case strings.ContainsRune(ignoredValues, letter):
			return i+2 == len(word), nil
		case !strings.ContainsRune(ignoredSwitches, letter):
			return false, fmt.Errorf("there is no option %s", names.Quote(word))
		}
	}
	return false, nil
}
