package state

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Settings are the cluster's settings, parsed.
type Settings struct {
	CertificateLife time.Duration
	Copies          int
	Fanout          int
	GangQuantum     time.Duration
	GangSlices      int
	LocalityWait    time.Duration
	LogsKeep        time.Duration
	RetryKeep       time.Duration
	RepairDelay     time.Duration
	RepairRate      int64
	ScrubPeriod     time.Duration
}

const maxSettingSize = 64

type setting struct {
	key, initial string
	parse        func(into *Settings, value string) error
}

var copiesSetting = setting{"copies", "2", func(s *Settings, v string) error { return parseCount(&s.Copies, v, 1, wire.MaxCopies) }}

var settings = []setting{
	{"certificate.life", fmt.Sprint(wire.CertificateLife.Hours(), "h"), func(s *Settings, v string) error { return parseLife(&s.CertificateLife, v) }},
	copiesSetting,
	{"gang.quantum", "100ms", func(s *Settings, v string) error { return parseQuantum(&s.GangQuantum, v) }},
	{"gang.slices", "4", func(s *Settings, v string) error { return parseCount(&s.GangSlices, v, 1, wire.MaxSlices) }},
	{"locality.wait", "3s", func(s *Settings, v string) error { return parseDuration(&s.LocalityWait, v) }},
	{"logs.keep", "720h", func(s *Settings, v string) error { return parseDuration(&s.LogsKeep, v) }},
	{"repair.delay", "30s", func(s *Settings, v string) error { return parseDuration(&s.RepairDelay, v) }},
	{"repair.rate", "500M", func(s *Settings, v string) error { return parseRate(&s.RepairRate, v) }},
	{"retry.keep", "24h", func(s *Settings, v string) error { return parseDuration(&s.RetryKeep, v) }},
	{"scrub.period", "168h", func(s *Settings, v string) error { return parseDuration(&s.ScrubPeriod, v) }},
	{"tree.fanout", "32", func(s *Settings, v string) error { return parseCount(&s.Fanout, v, 2, 1024) }},
}

func parseCount(into *int, value string, least, most int) (err error) {
	if *into, err = strconv.Atoi(value); err != nil || *into < least || *into > most {
		return fmt.Errorf("a whole number from %d to %d", least, most)
	}
	return nil
}

func parseDuration(into *time.Duration, value string) (err error) {
	if *into, err = time.ParseDuration(value); err != nil || *into < 0 {
		return fmt.Errorf("a duration such as %v", 90*time.Second)
	}
	return nil
}

func parseQuantum(into *time.Duration, value string) error {
	if parseDuration(into, value) != nil || *into < 5*time.Millisecond || *into > time.Hour {
		return errors.New("a duration from 5ms to 1h")
	}
	return nil
}

func parseLife(into *time.Duration, value string) error {
	if parseDuration(into, value) != nil || *into < 5*time.Second || *into > 87600*time.Hour {
		return errors.New("a duration from 5s to 87600h")
	}
	return nil
}

func parseRate(into *int64, value string) (err error) {
	if *into, err = units.RAMInBytes(value); err != nil || *into < 1<<10 || *into > 1<<50 {
		return errors.New("a size for each second such as 100M, and at least 1K")
	}
	return nil
}

// SettingList returns every setting, changed or not, as text.
func (tx *Tx) SettingList() []*wire.Setting {
	list := make([]*wire.Setting, len(settings))
	for i, s := range settings {
		list[i] = tx.setting(s)
	}
	return list
}

func (tx *Tx) setting(s setting) *wire.Setting {
	if stored := find[wire.Setting](tx, key(tableSettings, []byte(s.key))); stored != nil {
		return stored
	}
	return &wire.Setting{Key: s.key, Value: s.initial}
}

// defaultRule reads just the one setting, since every new file needs it.
func (tx *Tx) defaultRule() *wire.Rule {
	var parsed Settings
	tx.check(copiesSetting.parse(&parsed, tx.setting(copiesSetting).Value))
	return &wire.Rule{Copies: uint32(parsed.Copies)}
}

// Settings returns the present settings.
func (tx *Tx) Settings() (Settings, error) {
	var parsed Settings
	for i, setting := range tx.SettingList() {
		if err := settings[i].parse(&parsed, setting.Value); err != nil {
			return parsed, err
		}
	}
	return parsed, nil
}

func (c *change) set(setting *wire.Setting) error {
	if err := c.needAdmin("change settings"); err != nil {
		return err
	}
	if len(setting.Value) > maxSettingSize {
		return wire.Faultf(wire.Fault_LIMIT, "a setting's value can have at most %d bytes", maxSettingSize)
	}
	var known []string
	for _, s := range settings {
		known = append(known, s.key)
		if s.key != setting.Key {
			continue
		}
		if err := s.parse(&Settings{}, setting.Value); err != nil {
			return wire.Faultf(wire.Fault_INVALID, "%s must be %v, not %s", s.key, err, names.Quote(setting.Value))
		}
		c.put(key(tableSettings, []byte(s.key)), setting)
		return nil
	}
	return wire.Faultf(wire.Fault_INVALID, "there is no setting %s; there are %s", names.Quote(setting.Key), strings.Join(known, ", "))
}
