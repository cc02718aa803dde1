package drmaa

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// The standard's attributes. The optional ones that are not here are not supported.
const (
	attrCommand       = "drmaa_remote_command"
	attrState         = "drmaa_js_state"
	attrDir           = "drmaa_wd"
	attrCategory      = "drmaa_job_category"
	attrNative        = "drmaa_native_specification"
	attrBlockEmail    = "drmaa_block_email"
	attrStart         = "drmaa_start_time"
	attrDeadline      = "drmaa_deadline_time"
	attrName          = "drmaa_job_name"
	attrInput         = "drmaa_input_path"
	attrOutput        = "drmaa_output_path"
	attrError         = "drmaa_error_path"
	attrJoin          = "drmaa_join_files"
	attrHardClock     = "drmaa_wct_hlimit"
	attrSoftClock     = "drmaa_wct_slimit"
	attrHardDuration  = "drmaa_duration_hlimit"
	attrSoftDuration  = "drmaa_duration_slimit"
	vectorArgs        = "drmaa_v_argv"
	vectorEnvironment = "drmaa_v_env"
	vectorEmail       = "drmaa_v_email"

	stateActive = "drmaa_active"
	stateHold   = "drmaa_hold"
)

// A check refuses a value when it is set, where the caller can tell which attribute is wrong.
type check func(value string) error

var scalars = map[string]check{
	attrCommand: anyText, attrDir: anyText, attrCategory: anyText, attrNative: anyText, attrName: anyText,
	attrInput: anyText, attrOutput: anyText, attrError: anyText,
	attrState: oneOf(stateActive, stateHold), attrBlockEmail: oneOf("0", "1"), attrJoin: oneOf("y", "n"),
	attrStart: isMoment, attrDeadline: isMoment,
	attrHardClock: isLimit, attrSoftClock: isLimit, attrHardDuration: isLimit, attrSoftDuration: isLimit,
}

var vectors = map[string]check{vectorArgs: anyText, vectorEnvironment: isVariable, vectorEmail: anyText}

func anyText(string) error { return nil }

func oneOf(choices ...string) check {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return Errorf(InvalidAttributeValue, "want %s", strings.Join(choices, " or "))
		}
		return nil
	}
}

func isMoment(value string) error {
	_, err := parseMoment(value, time.Now())
	return refusal(InvalidAttributeFormat, err)
}

func isLimit(value string) error {
	_, err := parseLimit(value)
	return refusal(InvalidAttributeFormat, err)
}

func isVariable(value string) error {
	if strings.IndexByte(value, '=') < 1 {
		return refusal(InvalidAttributeFormat, errors.New("want NAME=VALUE"))
	}
	return nil
}

// AttributeNames returns the attributes that hold one value.
func AttributeNames() []string { return slices.Sorted(maps.Keys(scalars)) }

// VectorNames returns the attributes that hold a list.
func VectorNames() []string { return slices.Sorted(maps.Keys(vectors)) }

// attributes holds a scalar as a list of one.
type attributes map[string][]string

func (a attributes) text(name string) string { return strings.Join(a[name], "") }

// Template describes jobs. Its zero value is empty, and it is safe for concurrent use.
type Template struct {
	mu     sync.Mutex
	values attributes
}

// Set sets an attribute.
func (t *Template) Set(name, value string) error { return t.set(scalars, name, []string{value}) }

// SetVector sets a vector attribute.
func (t *Template) SetVector(name string, values []string) error { return t.set(vectors, name, values) }

// Get returns an attribute, which is empty if it was never set.
func (t *Template) Get(name string) (string, error) {
	return t.snapshot().text(name), supported(scalars, name)
}

// Vector returns a vector attribute.
func (t *Template) Vector(name string) ([]string, error) {
	return t.snapshot()[name], supported(vectors, name)
}

func supported(kind map[string]check, name string) error {
	if kind[name] == nil {
		return Errorf(InvalidArgument, "this call supports no attribute %q", name)
	}
	return nil
}

func (t *Template) set(kind map[string]check, name string, values []string) error {
	if err := supported(kind, name); err != nil {
		return err
	}
	for _, value := range values {
		if err := kind[name](value); err != nil {
			return fmt.Errorf("%s: %q: %w", name, value, err)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = attributes{}
	}
	t.values[name] = values
	return nil
}

func (t *Template) snapshot() attributes {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.values)
}
